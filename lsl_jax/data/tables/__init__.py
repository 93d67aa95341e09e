"""Parsing and encoding tables."""
