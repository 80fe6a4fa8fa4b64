"""Model files. Each format has a folder, which turns a file into graphs."""
