from .evaluate import feature_metrics as feature_metrics
from .files import read_features as read_features
