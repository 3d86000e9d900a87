"""Files of rows and columns: CSV, npz and the text formats of poses."""
