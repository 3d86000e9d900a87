"""Freezing a protocol, running it, and the digests and records of what it ran on."""
