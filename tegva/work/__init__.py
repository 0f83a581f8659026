"""What `build`, `sweep`, `learn` and `play` share: runners, progress and a resumable folder."""
