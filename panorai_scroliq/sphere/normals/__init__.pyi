from .doubts import doubt as doubt
from .evaluate import normal_metrics as normal_metrics
from .evaluate import set_up as set_up
from .files import Normals as Normals
from .plots import NormalViews as NormalViews
