"""Choosing what is held out, before a fit."""
