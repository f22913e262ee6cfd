"""The ATen ops that rvgraph takes. Importing each family fills the table."""

from . import attention, elementwise, fused_layers, layers, pooling, updates, views
from .table import CONVERTERS, COPIES, DECOMPOSITIONS, Call, cast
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
    "fused_layers",
    "layers",
    "pooling",
    "updates",
    "views",
]
