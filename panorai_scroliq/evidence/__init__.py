"""Freezing and running protocols, archives and comparisons."""
