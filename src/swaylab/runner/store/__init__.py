"""The journal of a results folder."""
