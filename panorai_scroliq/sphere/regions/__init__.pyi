from .evaluate import region_metrics as region_metrics
from .evaluate import set_up as set_up
from .files import Region as Region
from .plots import RegionViews as RegionViews
