from .comparing import mesh_metrics as mesh_metrics
from .comparing import sample_digests as sample_digests
from .files.samples import MeshSource as MeshSource
