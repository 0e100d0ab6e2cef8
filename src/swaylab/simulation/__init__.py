"""Populations, interventions, the round loop, and running many runs."""
