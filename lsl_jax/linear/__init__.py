"""Linear models, with plain arrays in and out."""
