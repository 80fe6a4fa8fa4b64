"""Working out a detector's recipe from its file alone."""
