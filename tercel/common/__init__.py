"""What every folder may use: errors, options, and reading and writing small files."""
