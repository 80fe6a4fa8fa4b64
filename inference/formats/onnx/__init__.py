"""Reads an `.onnx` file into a graph of the same operators as a `.tflite` file gives."""
