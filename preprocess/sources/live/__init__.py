"""Cameras and streams: sources that do not wait for their reader, and that come and go."""
