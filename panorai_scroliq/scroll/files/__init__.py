"""Files of annotated points, specs and predictions."""
