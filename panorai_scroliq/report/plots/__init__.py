"""What the plots of all evaluators share. Each evaluator's own are in its folder."""
