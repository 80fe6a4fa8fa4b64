"""The files that a run writes: one writer for each, chosen by its extension."""
