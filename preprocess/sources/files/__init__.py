"""Videos, photos and folders: sources that wait for their reader, and that end."""
