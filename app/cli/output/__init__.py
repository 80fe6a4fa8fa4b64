"""What commands show: logs, progress and tables."""
