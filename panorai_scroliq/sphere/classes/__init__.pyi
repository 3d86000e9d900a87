from .evaluate import class_metrics as class_metrics
from .files import Classes as Classes
from .plots import ClassViews as ClassViews
