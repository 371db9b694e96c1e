"""Data sets on disk: their layouts, the pairing of images with labels, and splits by patient."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
