"""Learning a measured mind's rule from stored runs."""
