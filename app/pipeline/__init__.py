"""From a source's frames to results and files."""
