"""The service's YAML file."""
