from .evaluate import range_metrics as range_metrics
from .files import Range as Range
from .plots import RangeViews as RangeViews
