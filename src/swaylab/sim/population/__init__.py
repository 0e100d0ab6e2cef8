"""Agents and their network, built from a study."""
