"""Additive attention scores, v . tanh(query_t + key_j), without ever holding the batch x t x j x dim tensor.

On a CPU, tanh(a + b) = 1 - 2 / (1 + exp(2a) exp(2b)) leaves one division for each element and no transcendental. The
sums are unrolled in small groups, since XLA vectorises a chain of additions far better than a fused reduction.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from rcqa_jax.ops import paths
from rcqa_jax.ops.onnx_operator import onnx_operator

Queries = Float[Array, "batch t dim"]
Keys = Float[Array, "batch j dim"]
Scores = Float[Array, "batch t j"]
Weights = Float[Array, " dim"]
Gradients = tuple[Queries, Keys, Weights]

# exp(2x) is a normal float32 up to here. The product of two may overflow or vanish, and still gives the right limit.
EXPONENT_LIMIT = 40.0
UNROLL = 8
# The most elements of the four-dimensional tensor that the plain form holds at once.
BLOCK_ELEMENTS = 2**25


def additive_scores(queries: Queries, keys: Keys, v: Weights) -> Scores:
    if paths.current() == paths.ONNX:
        shape = queries.shape[1], len(keys), keys.shape[1]
        return onnx_operator("AdditiveScores", [queries.swapaxes(0, 1)[:, :, None], keys, v], shape).swapaxes(0, 1)
    return lax.platform_dependent(queries, keys, v, cpu=_cpu_scores, default=blockwise_scores)


def blockwise_scores(queries: Queries, keys: Keys, v: Weights) -> Scores:
    """The plain equation, for a block of queries at a time, computed again in the backward pass."""

    @jax.checkpoint
    def score(query: Float[Array, "batch dim"]) -> Float[Array, "batch j"]:
        return (jnp.tanh(query[:, None] + keys) * v).sum(axis=-1)

    block = max(1, min(BLOCK_ELEMENTS // keys.size, queries.shape[1]))
    return lax.map(score, queries.swapaxes(0, 1), batch_size=block).swapaxes(0, 1)


def in_exponent_range(*arrays: Array) -> Array:
    return jnp.max(jnp.stack([jnp.abs(x).max() for x in arrays])) < EXPONENT_LIMIT


@jax.custom_vjp
def _cpu_scores(queries: Queries, keys: Keys, v: Weights) -> Scores:
    return lax.cond(in_exponent_range(queries, keys), _factored_scores, blockwise_scores, queries, keys, v)


def _cpu_backward(inputs: tuple[Queries, Keys, Weights], cotangent: Scores) -> Gradients:
    def plain(queries: Queries, keys: Keys, v: Weights, cotangent: Scores) -> Gradients:
        return jax.vjp(blockwise_scores, queries, keys, v)[1](cotangent)

    return lax.cond(in_exponent_range(*inputs[:2]), _factored_gradients, plain, *inputs, cotangent)


_cpu_scores.defvjp(lambda *inputs: (_cpu_scores(*inputs), inputs), _cpu_backward)


def _factored_scores(queries: Queries, keys: Keys, v: Weights) -> Scores:
    weights = v.astype(jnp.float32)

    def one_example(pair: tuple[Array, Array]) -> Array:
        a, b = map(_exponential, pair)
        total = _unrolled_sum(lambda a_d, b_d, v_d: v_d / (1 + a_d[:, None] * b_d), a.T, b.T, weights)
        return weights.sum() - 2 * total

    return lax.map(one_example, (queries, keys)).astype(queries.dtype)


def _factored_gradients(queries: Queries, keys: Keys, v: Weights, cotangent: Scores) -> Gradients:
    """With r = 1 / (1 + ab), tanh is 1 - 2r and its slope is 4r(1 - r)."""

    def one_example(inputs: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        a, b, g = _exponential(inputs[0]), _exponential(inputs[1]), inputs[2].astype(jnp.float32)

        def one_query(key_slopes: Array, row: Any) -> tuple[Array, Any]:
            a_t, g_t = row
            r = 1 / (1 + a_t * b)
            slope = r * (1 - r)
            return key_slopes + g_t[:, None] * slope, (g_t @ slope, g_t @ r)

        key_slopes, (query_slopes, totals) = lax.scan(one_query, jnp.zeros_like(b), (a, g))
        return 4 * v * query_slopes, 4 * v * key_slopes, g.sum() - 2 * totals.sum(axis=0)

    d_queries, d_keys, d_v = lax.map(one_example, (queries, keys, cotangent))
    return d_queries.astype(queries.dtype), d_keys.astype(keys.dtype), d_v.sum(axis=0).astype(v.dtype)


def _exponential(x: Array) -> Array:
    return jnp.exp(2 * x.astype(jnp.float32))


def _unrolled_sum(term: Callable[..., Array], *arrays: Array) -> Array:
    """The sum of `term` over the arrays' first axis. The term must vanish where its last argument is zero."""
    groups = [jnp.pad(x, [(0, -len(x) % UNROLL)] + [(0, 0)] * (x.ndim - 1)) for x in arrays]
    groups = [x.reshape(-1, UNROLL, *x.shape[1:]) for x in groups]

    def add(total: Array, group: list[Array]) -> tuple[Array, None]:
        return sum((term(*(x[i] for x in group)) for i in range(UNROLL)), total), None

    return lax.scan(add, jnp.zeros_like(term(*(x[0] for x in arrays))), groups)[0]
