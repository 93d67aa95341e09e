"""A fit as a list of stages."""
