"""Files of meshes, read as a surface."""
