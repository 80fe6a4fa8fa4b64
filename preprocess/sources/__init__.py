"""Whatever gives frames. `capture` opens the source that a user names."""
