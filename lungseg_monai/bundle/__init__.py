"""A bundle on disk: its format, its migration, the guard on one from elsewhere, and loading it."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
