"""What a user may ask for. Flags, keywords, config keys and redo keys all come from here."""
