"""Files of rows and columns: CSV, npz, and text without a header."""
