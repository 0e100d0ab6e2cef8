"""Statistics per run, intervals over runs, and the findings that they support."""
