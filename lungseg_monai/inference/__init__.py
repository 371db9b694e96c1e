"""Stages, each of which is a bundle, and the pipeline that runs them."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
