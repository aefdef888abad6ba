"""Each token's attention over a memory, by additive or by dot-product scores."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from rcqa_jax.ops import native, paths
from rcqa_jax.ops.additive import additive_scores
from rcqa_jax.ops.arrays import Features, Mask, masked_softmax

Weights = Float[Array, "batch time j"]


class Memory(NamedTuple):
    """A query's score for a key is v . tanh(query + key) or, without v, their scaled dot product."""

    mask: Bool[Array, "batch j"]
    keys: Float[Array, "batch j size"]
    values: Float[Array, "batch j dim"]
    v: Float[Array, " size"] | None = None

    def differentiable(self) -> Any:
        return self._replace(mask=None)  # type: ignore[arg-type]


def attention(queries: Features, mask: Mask, memory: Memory) -> tuple[Features, Weights]:
    """The weighted sums of the values, and the weights, which are for display and carry no gradient."""
    if paths.is_native(queries, memory.keys, memory.values):
        kernel = native.Kernel.of("attention", additive=memory.v is not None)
        pooled, weights = _native(kernel, mask, memory, queries)
    else:
        pooled, weights = _definition(queries, mask, memory)
    return pooled, lax.stop_gradient(weights)


def _definition(queries: Features, mask: Mask, memory: Memory) -> tuple[Features, Weights]:
    if memory.v is None:
        scores = jnp.einsum("btd,bjd->btj", queries * queries.shape[-1] ** -0.5, memory.keys)
    else:
        scores = additive_scores(queries, memory.keys, memory.v)
    return _pooled(scores, mask, memory.mask, memory.values)


@jax.checkpoint  # Only the scores are kept for the backward pass, and not three more arrays of their size.
def _pooled(scores: Weights, mask: Mask, memory_mask: Mask, values: Features) -> tuple[Features, Weights]:
    weights = masked_softmax(scores, memory_mask[:, None]) * (mask[..., None] & memory_mask[:, None])
    return weights @ values, weights


@jax.custom_vjp
def _native(kernel: native.Kernel, mask: Mask, memory: Memory, queries: Features) -> tuple[Features, Weights]:
    _, length, dim = memory.values.shape
    pooled, weights = kernel.forward((mask, memory, queries), [(*mask.shape, dim), (*mask.shape, length)])
    return pooled, weights


def _native_forward(kernel: native.Kernel, *inputs: Any) -> tuple:
    pooled, weights = _native(kernel, *inputs)
    return (pooled, weights), (kernel, inputs, weights)


def _native_backward(saved: Any, cotangents: tuple[Features, Weights]) -> tuple:
    kernel, (mask, memory, queries), weights = saved
    return (
        None,
        None,
        *kernel.backward((mask, memory, queries, weights, cotangents[0]), (memory.differentiable(), queries)),
    )


_native.defvjp(_native_forward, _native_backward)
