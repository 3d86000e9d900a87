"""Radial range."""
