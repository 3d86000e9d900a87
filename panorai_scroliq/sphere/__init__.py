"""Evaluators on the sphere. Nothing here opens a file."""
