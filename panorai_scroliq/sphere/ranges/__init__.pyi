from .doubts import doubt as doubt
from .evaluate import range_metrics as range_metrics
from .evaluate import set_up as set_up
from .files import Range as Range
from .plots import RangeViews as RangeViews
