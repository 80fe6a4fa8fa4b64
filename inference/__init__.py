"""Runs any network. Knows nothing of pictures."""
