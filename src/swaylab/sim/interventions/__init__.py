"""The Intervention seam: what differs from a round on."""
