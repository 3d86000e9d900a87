"""The evaluator of a mesh against a reference mesh."""
