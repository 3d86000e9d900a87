"""Camera poses: rotation and translation-direction errors, and their AUC."""
