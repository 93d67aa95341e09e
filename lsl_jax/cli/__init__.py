"""Arguments in, estimator calls out."""
