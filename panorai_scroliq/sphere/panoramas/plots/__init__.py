"""What the maps and the galleries of all evaluators of panoramas share."""
