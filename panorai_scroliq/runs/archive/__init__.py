"""Archives of runs that are written once, and that resume."""
