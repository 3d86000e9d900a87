"""Semantic classes."""
