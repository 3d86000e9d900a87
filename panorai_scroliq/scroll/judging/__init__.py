"""The verdict on a scroll fit, and the work of the scroll commands."""
