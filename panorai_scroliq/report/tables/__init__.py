"""Results, comparisons and runs as tables, and the formats that tables are written in."""
