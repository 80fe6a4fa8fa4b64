"""Joins the other packages: the detector, the pipeline and the commands."""
