from .digests import sample_digests as sample_digests
from .files.source import PanoramaSource as PanoramaSource
