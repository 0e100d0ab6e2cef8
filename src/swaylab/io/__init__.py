"""Reading files as people keep them, and writing them whole."""
