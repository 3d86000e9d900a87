"""Zarr stores: ours, with checksums, and those of other programs."""
