"""The work behind `bench`, `count`, `doctor`, `eval`, `inspect`, `prepare` and `run`."""
