"""`tercel prepare`: compiling ahead of time."""
