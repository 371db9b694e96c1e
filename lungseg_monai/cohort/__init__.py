"""Runs cases from files in to files out."""
