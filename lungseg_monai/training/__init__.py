"""Data sets, losses, pseudo-labels and engines for the bundles' train configs."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
