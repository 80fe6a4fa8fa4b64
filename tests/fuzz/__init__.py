"""Mutates models and checks that each gives a result or a TercelError. See __main__.py."""
