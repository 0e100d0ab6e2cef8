"""One run: its records, its state, the loop, and the kinds that decide a round."""
