"""The public functions that serve every evaluator. Datasets become runs here."""
