"""One run: its schedule, the loop, and what is derived by playing it again."""
