from .dataset import convention_of as convention_of
from .evaluate import pose_metrics as pose_metrics
from .files import read_poses as read_poses
from .plots import PoseViews as PoseViews
from .sequences import as_pairs as as_pairs
from .source import PoseSource as PoseSource
from .times import at_reference_times as at_reference_times
