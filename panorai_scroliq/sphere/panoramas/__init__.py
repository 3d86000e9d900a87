"""What all evaluators of pixels share: datasets, tiles, resizing, scoring and digests."""
