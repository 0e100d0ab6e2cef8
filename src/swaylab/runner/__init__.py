"""Playing runs: checks and estimates first, then workers, and the store."""
