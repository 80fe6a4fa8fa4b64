"""`tercel eval`: a detector's accuracy on annotated photos."""
