"""Recurrent reading comprehension in JAX. docs/api.md describes what is public."""

import importlib
from typing import TYPE_CHECKING, Any

from rcqa_jax.errors import InputError

if TYPE_CHECKING:
    from rcqa_jax.documents.index import Index
    from rcqa_jax.inference.answers import Answer
    from rcqa_jax.inference.reader import Reader

__all__ = ["Answer", "Index", "InputError", "Reader"]

_MODULES = {"Answer": "inference.answers", "Index": "documents.index", "Reader": "inference.reader"}


def __getattr__(name: str) -> Any:
    """Imports each only for those who ask for it."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
