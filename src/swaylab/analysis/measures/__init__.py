"""Numbers for one run."""
