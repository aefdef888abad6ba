"""The shapes that the ops share, and small functions that need no tuning."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Features = Float[Array, "batch time dim"]
Vectors = Float[Array, "batch dim"]
Mask = Bool[Array, "batch time"]
# An input as the pieces of a concatenation. Kept apart, frozen word vectors cost nothing in the backward pass.
Parts = Sequence[Array]

# The logit of padding. It is finite so that a row of nothing but padding gives no NaN.
MASKED = -1e30


def sigmoid(x: Array) -> Array:
    """The logistic function by way of tanh, which XLA computes faster than an exponential and a division."""
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


def masked_softmax(logits: Array, mask: Array, axis: int = -1) -> Array:
    return jax.nn.softmax(jnp.where(mask, logits.astype(jnp.float32), MASKED), axis).astype(logits.dtype)


def masked_log_softmax(logits: Array, mask: Array) -> Array:
    return jax.nn.log_softmax(jnp.where(mask, logits.astype(jnp.float32), MASKED))


def product(x: Parts, matrix: Float[Array, "dim out"]) -> Float[Array, "... out"]:
    """concatenate(x) @ matrix, a part at a time. Merged axes spare XLA a transpose of x in the backward pass."""
    ends = [sum(part.shape[-1] for part in x[: index + 1]) for index in range(len(x))]
    if ends[-1] != len(matrix):
        raise ValueError(f"an input of {ends[-1]} features does not fit a matrix of shape {matrix.shape}")
    blocks = jnp.split(matrix, ends[:-1])
    terms = [part.reshape(-1, len(block)) @ block for part, block in zip(x, blocks, strict=True)]
    return sum(terms[1:], terms[0]).reshape(*x[0].shape[:-1], matrix.shape[1])
