"""Getting a model file: from a path, the catalogue, a URL or the Hugging Face Hub."""
