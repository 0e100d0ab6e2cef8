"""Opinion to text and back: prompts, readers, calibration, correction and profiles."""
