"""The web server: the API, the metrics, and the page, whose files are in `page/`."""
