"""Which implementation the ops use. It is chosen when a function is traced, and no weight depends on it.

scan             the definitions, in `lax.scan` and `jnp`; the path on TPUs
gpu              the same, arranged as fewer and larger operations
avx512, avx2...  the C++ kernels for that instruction set, on a CPU and in float32
avx512bf16       the same with products rounded to bfloat16, which training prefers
onnx             ONNX's own operators where it has them, for tracing an export; it cannot run
"""

import os
from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from rcqa_jax.errors import InputError
from rcqa_jax.ops import libraries

VARIABLE = "RCQA_KERNELS"
SCAN, GPU, ONNX = "scan", "gpu", "onnx"

# Part of the key of every jit cache, so that a function is traced again for another path.
_forced = jax.make_user_context(None)


def available() -> list[str]:
    """The paths that run on this platform, its default first."""
    platform = jax.default_backend()
    if platform == "cpu":
        return [*libraries.usable(), SCAN, GPU]
    return [GPU, SCAN] if platform == "gpu" else [SCAN, GPU]


def current(dtype: DTypeLike = jnp.float32, training: bool = False) -> str:
    if _forced.value == ONNX:
        return ONNX
    choices, path = available(), _forced.value or os.environ.get(VARIABLE, "").strip().lower()
    if path and path not in choices:
        raise InputError(f"{VARIABLE}={path} cannot run here; unset it or choose from {', '.join(choices)}")
    path = path or _default(training)
    return SCAN if path in libraries.INSTRUCTION_SETS and jnp.dtype(dtype) != jnp.float32 else path


def _default(training: bool) -> str:
    return libraries.ROUNDING if training and libraries.ROUNDING in available() else available()[0]


def is_native(*arrays: jax.Array) -> bool:
    return current(jnp.result_type(*arrays)) in libraries.INSTRUCTION_SETS


def using(path: str) -> AbstractContextManager[None]:
    """Forces a path in this thread, as the environment variable does in the process."""
    return _forced(path)


def describe(dtype: DTypeLike) -> str:
    """The path that training uses and, if there is a faster one, how to get it."""
    path, best = current(dtype, training=True), _default(training=True)
    name = {SCAN: "lax.scan", GPU: "lax.scan, arranged for GPUs"}.get(path, f"native {path}")
    if current(training=True) != best:
        return f"{name}, as {VARIABLE} asks; unset it for {best}, the fastest here"
    if path != best:
        return f"{name}; the native ones, which are faster, need model.dtype=float32"
    if jax.default_backend() == "cpu" and not libraries.usable():
        return (
            f"{name}, since the native ones were not built for this version. For about twice the speed, install a "
            "C++20 compiler (g++ or clang++), then run `make kernels` or `pip install .` in the checkout"
        )
    return name
