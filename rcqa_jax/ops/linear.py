"""A dense layer."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from rcqa_jax.ops import native, paths
from rcqa_jax.ops.arrays import Parts, product


def linear(
    x: Parts, matrix: Float[Array, "dim out"], bias: Float[Array, " out"] | None, mask: Bool[Array, "..."] | None
) -> Float[Array, "... out"]:
    """concatenate(x) @ matrix + bias, where `mask` is true or everywhere if there is none."""
    dtype, shape = jnp.result_type(*x, matrix), x[0].shape[:-1]
    if paths.is_native(*x, matrix):
        rows = [part.astype(dtype).reshape(-1, part.shape[-1]) for part in x]
        real = jnp.broadcast_to(True if mask is None else mask, shape).ravel()
        weights = matrix, jnp.zeros(matrix.shape[1], dtype) if bias is None else bias
        return _native(native.Kernel.of("linear", parts=len(x)), real, rows, weights).reshape(*shape, matrix.shape[1])
    result = product(x, matrix) if bias is None else product(x, matrix) + bias
    return result if mask is None else jnp.where(mask[..., None], result, 0)


def _native_forward(kernel: native.Kernel, inputs: Any, keep: bool) -> tuple[Array, None]:
    real, _, (_, bias) = inputs
    return kernel.forward(inputs, [(len(real), len(bias))])[0], None


def _native_backward(kernel: native.Kernel, inputs: Any, kept: None, cotangent: Array, like: Any) -> Any:
    real, rows, (matrix, _) = inputs
    return kernel.backward((real, rows, matrix, cotangent), like)


_native = native.with_frozen_parts(_native_forward, _native_backward)
