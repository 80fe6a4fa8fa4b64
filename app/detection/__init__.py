"""Finding the objects in one picture."""
