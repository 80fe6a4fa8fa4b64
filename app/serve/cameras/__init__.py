"""The cameras at work: a thread for each, and the models and cores that they share."""
