from .dataset import sample_digests as sample_digests
from .files import VectorSource as VectorSource
