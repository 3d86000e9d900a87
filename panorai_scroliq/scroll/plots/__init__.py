"""The plots and report tables of held-out targets."""
