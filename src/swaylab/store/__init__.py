"""The journal and the records that it holds."""
