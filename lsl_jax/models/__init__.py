"""Flax modules, which know nothing of files."""
