"""Overlays on the bundles' configs. This file makes them part of the installed package."""
