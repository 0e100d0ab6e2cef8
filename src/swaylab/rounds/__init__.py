"""What the seams pass to one another in a round."""
