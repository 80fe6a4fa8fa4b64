"""The process as a whole: its cores and memory, its ending, and systemd."""
