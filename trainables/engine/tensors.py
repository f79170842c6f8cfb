"""TensorFlow, as the engine's modules import it."""

from importlib import import_module
from typing import Any, TypeAlias

# Its published type stubs lack most of the API and say nothing of shapes.
tf: Any = import_module("tensorflow")
Tensor: TypeAlias = Any
