"""Runs: how an evaluator is declared, and how its results are scored, kept and compared."""
