"""Evaluators of held-out scroll geometry. Nothing here opens a file."""
