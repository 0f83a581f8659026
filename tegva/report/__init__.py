"""What people read about a build: its datasheet, a comparison with another, the story of a decision."""
