"""Running functions over blocks and samples, on NumPy and on dask alike."""
