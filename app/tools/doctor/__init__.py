"""`tercel doctor`. It has to work where little else does, so only its probes import libraries."""
