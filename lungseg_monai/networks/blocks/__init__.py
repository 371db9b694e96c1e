"""The blocks of DBF-Net and FSS-2019-nCov."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
