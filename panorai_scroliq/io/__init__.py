"""One module per file format, and zarr stores."""
