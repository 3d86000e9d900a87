from .evaluate import region_metrics as region_metrics
from .files import Region as Region
from .plots import RegionViews as RegionViews
