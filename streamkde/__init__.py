"""Density estimation on streams."""
