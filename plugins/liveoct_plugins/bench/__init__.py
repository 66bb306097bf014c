"""`liveoct bench`: speed as ratios to bare baselines."""
