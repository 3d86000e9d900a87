"""The equirectangular grid, bearings and angles."""
