"""The Mind seam: what an agent means to say, and how it updates."""
