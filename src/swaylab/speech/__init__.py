"""One utterance, from opinion to text and back: prompts, readers, corrections and profiles."""
