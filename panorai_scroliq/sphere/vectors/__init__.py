"""What the evaluators of bearings and poses share: datasets, blocks and digests."""
