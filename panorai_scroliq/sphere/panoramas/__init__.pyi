from .digests import digests_in_other_dtypes as digests_in_other_dtypes
from .digests import sample_digests as sample_digests
from .files.dry_run import dry_run as dry_run
from .files.source import PanoramaSource as PanoramaSource
from .scoring import try_reference as try_reference
