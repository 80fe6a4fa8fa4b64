"""Reaching an address, for a stream or for a file on a server."""
