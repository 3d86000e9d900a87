from . import evaluation as evaluation
from . import plot as plot
from .core.errors import InputError as InputError
from .core.errors import InputWarning as InputWarning
from .core.errors import ScroliqError as ScroliqError
from .core.errors import StoreError as StoreError
from .core.protocol import EvaluationProtocol as EvaluationProtocol
from .core.record import EvaluationRecord as EvaluationRecord
from .evidence.archive import Archive as Archive
from .evidence.comparison import compare as compare
from .evidence.comparison import sensitivity as sensitivity
from .evidence.protocols import evaluate as evaluate
from .evidence.protocols import freeze_protocol as freeze_protocol
from .evidence.records import make_record as make_record
from .evidence.summaries import summarize as summarize
from .io.panoramas import read_panoramas as read_panoramas
from .io.stores import open_store as open_store
from .io.stores import write_store as write_store
from .sphere.classes import class_metrics as class_metrics
from .sphere.dataset import erp as erp
from .sphere.dataset import solid_angle as solid_angle
from .sphere.images import image_metrics as image_metrics
from .sphere.ranges import range_metrics as range_metrics
from .sphere.regions import region_metrics as region_metrics

__version__: str
