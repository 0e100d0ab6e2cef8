"""What models are asked, and how their words are read."""
