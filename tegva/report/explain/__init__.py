"""One decision of a build as a story: `story` gathers the facts, and `text` and `plot` show them."""
