"""Reads a `.tflite` file into graphs."""
