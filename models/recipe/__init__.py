"""Recipes: their settings, their files, and what they mean for the outputs of a graph."""
