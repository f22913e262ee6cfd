"""rvgraph: a graph compiler backend for RISC-V Vector CPUs. See docs/frameworks.md."""

from ._library import Error, InvalidError, UnsupportedError, library_version, onnxruntime_provider_path
from .context import CacheStats, Context
from .graph import Graph, Tensor
from .model import load
from .network import Network
from .program import Program
from .report import Report
from .session import Session
from .tensor_type import TensorType

__version__ = library_version()
__all__ = [
    "CacheStats",
    "Context",
    "Error",
    "Graph",
    "InvalidError",
    "Network",
    "Program",
    "Report",
    "Session",
    "Tensor",
    "TensorType",
    "UnsupportedError",
    "load",
    "onnxruntime_provider_path",
]
