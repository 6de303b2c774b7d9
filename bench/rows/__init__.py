"""The measurements. The docstring of each row is its line in `--help`."""
