"""Many runs: checks and estimates first, then workers, clusters and progress."""
