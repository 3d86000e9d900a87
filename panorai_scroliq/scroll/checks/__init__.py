"""Judging a surface without annotations: against itself, and against a volume."""
