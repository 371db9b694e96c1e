from .entries import list_entries as list_entries
from .handler import ScoreHandler as ScoreHandler
from .supported import with_supports as with_supports
