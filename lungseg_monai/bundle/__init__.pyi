from .model import InferenceConfig as InferenceConfig
from .model import build_network as build_network
from .weights import load_weights as load_weights
from .workflow import Launch as Launch
from .workflow import Workflow as Workflow
