"""Summaries of results that have a row for each target, out of core."""
