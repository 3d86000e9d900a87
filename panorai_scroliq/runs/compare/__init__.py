"""Which runs can be compared, and what comparing them shows."""
