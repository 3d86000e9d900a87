from .comparison.evaluate import mesh_metrics as mesh_metrics
from .comparison.evaluate import sample_digests as sample_digests
from .files.samples import MeshSource as MeshSource
