"""Plots and views of a fitted model."""
