"""Reading and decoding with FFmpeg, as files and live sources both do."""
