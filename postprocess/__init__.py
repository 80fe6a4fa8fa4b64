"""Turns network outputs into answers, pictures and files."""
