"""The Exposure seam: who hears what."""
