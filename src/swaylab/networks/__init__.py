"""Generators and file readers, all giving one sparse Network."""
