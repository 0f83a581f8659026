"""What `build`, `sweep`, `learn` and `play` share: a resumable work folder, runners, and progress reports."""
