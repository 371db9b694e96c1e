"""The shipped MONAI bundles, installed as ``lungseg_monai.bundles``."""
