"""How the training step and inference are compiled."""

from collections.abc import Callable
from typing import Any

import jax


def tuned_jit(function: Callable[..., Any]) -> Any:
    """`jax.jit`, but with 512-bit vectors on a CPU that has them. By default XLA stops at 256."""
    options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else {}
    return jax.jit(function, compiler_options=options)
