from .doubts import doubt as doubt
from .evaluate import image_metrics as image_metrics
from .evaluate import set_up as set_up
from .files import Image as Image
from .plots import ImageViews as ImageViews
