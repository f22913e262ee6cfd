"""The ATen ops that rvgraph takes. Importing each family fills the table."""

from . import attention, elementwise, layers, pooling, updates, views
from .pooling import DECOMPOSITIONS
from .table import CONVERTERS, COPIES, Call, cast
from .updates import UPDATES
from .views import GENERATORS

__all__ = [
    "CONVERTERS",
    "COPIES",
    "DECOMPOSITIONS",
    "GENERATORS",
    "UPDATES",
    "Call",
    "attention",
    "cast",
    "elementwise",
    "layers",
    "pooling",
    "updates",
    "views",
]
