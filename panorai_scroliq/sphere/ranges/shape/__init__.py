"""The optional metrics of a range map's shape: its edges, seam, normals and points."""
