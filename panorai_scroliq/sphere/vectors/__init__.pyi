from .dataset import sample_digests as sample_digests
from .source import VectorSource as VectorSource
