"""What a study says: its keys, the kinds that they name, and the runs that follow."""
