"""Bundles that travel: packing, unpacking, and the checks on one from elsewhere."""
