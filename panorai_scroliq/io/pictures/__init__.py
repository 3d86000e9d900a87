"""Decoding pictures, with one module for each format."""
