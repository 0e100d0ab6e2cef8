"""Opinion models, fitted to stored runs."""
