from .digests import sample_digests as sample_digests
from .files.meaning import Region as Region
from .files.source import PanoramaSource as PanoramaSource
