"""Published conventions by name, as data."""
