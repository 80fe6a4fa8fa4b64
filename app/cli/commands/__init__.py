"""A module for each command. See `cli` for what one holds."""
