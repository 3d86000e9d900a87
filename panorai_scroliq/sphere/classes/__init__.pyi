from .evaluate import class_metrics as class_metrics
from .evaluate import set_up as set_up
from .files import Classes as Classes
from .plots import ClassViews as ClassViews
