from .evaluate import region_metrics as region_metrics
from .plots import RegionViews as RegionViews
