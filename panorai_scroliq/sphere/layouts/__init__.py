"""Room layouts."""
