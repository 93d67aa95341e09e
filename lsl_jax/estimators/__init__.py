"""Input checks, label names, and fit, predict and save."""
