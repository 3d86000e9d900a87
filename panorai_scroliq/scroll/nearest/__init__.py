"""The exact nearest point on a set of meshes, out of core on both sides."""
