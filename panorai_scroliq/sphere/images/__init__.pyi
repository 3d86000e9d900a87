from .doubts import doubt as doubt
from .evaluate import image_metrics as image_metrics
from .files import Image as Image
from .plots import ImageViews as ImageViews
