from .evaluate import layout_metrics as layout_metrics
from .files import LayoutSource as LayoutSource
from .files import read_layouts as read_layouts
from .plots import LayoutViews as LayoutViews
