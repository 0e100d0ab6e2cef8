"""Models that run in this process, on this machine's processor."""
