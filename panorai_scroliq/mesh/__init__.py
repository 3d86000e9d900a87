"""Triangle meshes, and exact searches in them. Both fields use these."""
