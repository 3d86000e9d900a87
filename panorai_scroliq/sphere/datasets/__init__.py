"""Public datasets: their trees, encodings and splits."""
