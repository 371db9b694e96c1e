"""Measurements, and the files that hold them."""
