"""Recurrent reading comprehension in JAX. docs/api.md describes what is public."""

from typing import TYPE_CHECKING, Any

from rcqa_jax.errors import InputError

if TYPE_CHECKING:
    from rcqa_jax.inference.reader import Answer, Reader

__all__ = ["Answer", "InputError", "Reader"]


def __getattr__(name: str) -> Any:
    """Imports JAX only for those who ask for a Reader."""
    if name in __all__:
        from rcqa_jax.inference import reader

        return getattr(reader, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
