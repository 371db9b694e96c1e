from .weights import load_weights as load_weights
from .workflow import bundle_root as bundle_root
from .workflow import check_settings as check_settings
from .workflow import raw_settings as raw_settings
