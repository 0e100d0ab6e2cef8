"""The Channel seam: how meaning becomes text, and text evidence."""
