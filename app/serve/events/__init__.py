"""The events folder, and the thread that writes it."""
