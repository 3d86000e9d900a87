"""Local paths and URLs: single files, listings and split files."""
