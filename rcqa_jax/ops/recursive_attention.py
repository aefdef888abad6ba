"""Mutually recursive attention: the score reads the RNN's previous state, so attention runs inside the scan."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from rcqa_jax.ops import cells, native, paths
from rcqa_jax.ops.additive import additive_scores
from rcqa_jax.ops.arrays import Features, Mask, masked_softmax, sigmoid
from rcqa_jax.ops.attention import Memory, Weights
from rcqa_jax.ops.cells import LSTM, Cell, State

Steps = Float[Array, "time batch dim"]


class Recursion(NamedTuple):
    """All that could be computed before the scan, and the weights that act inside it."""

    queries: Features
    tokens: Features  # u_t, or its share of the projection
    token_gates: Features | None  # The share of u_t in the gate, where nothing is projected.
    projection: Float[Array, "dim width"] | None  # The part that multiplies c_t, as is `gate` without a projection.
    gate: Float[Array, "dim width"]
    cell: Cell
    state_query: Float[Array, "hidden size"]


def recursive_attention(net: Recursion, mask: Mask, memory: Memory, reverse: bool) -> tuple[Features, Weights]:
    """The RNN's outputs, and the attention's weights, which are for display and carry no gradient."""
    if paths.is_native(net.queries, net.tokens, memory.keys, memory.values):
        kernel = native.Kernel.of(
            "recursive_attention",
            lstm=isinstance(net.cell, LSTM),
            additive=memory.v is not None,
            projects=net.projection is not None,
            reverse=reverse,
        )
        outputs, weights = _native(kernel, mask, memory, net)
    else:
        outputs, weights = (steps.swapaxes(0, 1) for steps in _in_bulk(reverse, mask, memory, net))
        weights *= mask[..., None]
    return outputs, lax.stop_gradient(weights)


def _scan(
    reverse: bool, mask: Mask, memory: Memory, net: Recursion, probes: tuple[Steps, Steps] | None
) -> tuple[Steps, tuple[Steps, Steps]]:
    """The definition: the outputs, and each step's query and weights. `probes` are zeros added to scores and c_t."""

    @jax.checkpoint
    def score(query: Array) -> Array:
        if memory.v is None:
            return jnp.einsum("bd,bjd->bj", query * query.shape[-1] ** -0.5, memory.keys)
        return (jnp.tanh(query[:, None] + memory.keys) * memory.v).sum(axis=-1)

    def step(state: State, inputs: tuple) -> tuple[State, tuple[Array, tuple[Array, Array]]]:
        (query, token, token_gate, real), probe = inputs
        score_probe, pooled_probe = probe or (0, 0)
        query += state[0] @ net.state_query
        weights = masked_softmax(score(query) + score_probe, memory.mask) * memory.mask
        pooled = jnp.einsum("bj,bjd->bd", weights, memory.values) + pooled_probe
        if net.projection is None:
            x = jnp.concatenate([token, pooled], axis=-1) * sigmoid(token_gate + pooled @ net.gate)
        else:
            x = token + pooled @ net.projection
            x *= sigmoid(x @ net.gate)
        state = cells.clear_padding(cells.step(net.cell, state, [x]), real)
        return state, (state[0], (query, weights))

    sequences = net.queries, net.tokens, net.token_gates, mask.astype(net.tokens.dtype)
    inputs = jax.tree.map(lambda x: x.swapaxes(0, 1), sequences), probes
    return lax.scan(step, cells.initial_state(net.cell, len(mask)), inputs, reverse=reverse)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _in_bulk(reverse: bool, mask: Mask, memory: Memory, net: Recursion) -> tuple[Steps, Steps]:
    """Plain autodiff would add to the gradient of the whole memory at every step.

    Here the backward scan only yields the cotangents of the scores and of c_t, and the memory's follows from them.
    """
    outputs, (_, weights) = _scan(reverse, mask, memory, net, None)
    return outputs, weights


def _in_bulk_forward(reverse: bool, mask: Mask, memory: Memory, net: Recursion) -> tuple:
    probes = tuple(jnp.zeros((*mask.T.shape, size), memory.values.dtype) for size in memory.values.shape[1:])
    run: Callable[..., tuple[Steps, Any]] = functools.partial(_scan, reverse, mask, memory)
    outputs, pullback, (queries, weights) = jax.vjp(run, net, probes, has_aux=True)
    return (outputs, weights), (pullback, memory, queries, weights)


def _in_bulk_backward(reverse: bool, saved: tuple, cotangents: tuple[Steps, Steps]) -> tuple:
    pullback, memory, queries, weights = saved
    d_net, (d_scores, d_pooled) = pullback(cotangents[0])
    if memory.v is None:
        d_keys, d_v = jnp.einsum("tbj,tbd->bjd", d_scores, queries * queries.shape[-1] ** -0.5), None
    else:
        scores = functools.partial(additive_scores, queries.swapaxes(0, 1))
        d_keys, d_v = jax.vjp(scores, memory.keys, memory.v)[1](d_scores.swapaxes(0, 1))
    d_values = jnp.einsum("tbj,tbd->bjd", weights, d_pooled)
    return None, memory.differentiable()._replace(keys=d_keys, values=d_values, v=d_v), d_net


_in_bulk.defvjp(_in_bulk_forward, _in_bulk_backward)


def _run_kernel(kernel: native.Kernel, mask: Mask, memory: Memory, net: Recursion, keep: bool) -> Any:
    _, length, dim = memory.values.shape
    tape = mask.size * keep, cells.tape_width(net.cell) + net.queries.shape[-1] + dim + 2 * net.gate.shape[1]
    return kernel.forward((mask, memory, net), [(*mask.shape, cells.size(net.cell)), (*mask.shape, length), tape], keep)


@jax.custom_vjp
def _native(kernel: native.Kernel, mask: Mask, memory: Memory, net: Recursion) -> tuple[Features, Weights]:
    outputs, weights, _ = _run_kernel(kernel, mask, memory, net, keep=False)
    return outputs, weights


def _native_forward(kernel: native.Kernel, mask: Mask, memory: Memory, net: Recursion) -> tuple:
    results = _run_kernel(kernel, mask, memory, net, keep=True)
    return tuple(results[:2]), (kernel, (mask, memory, net), results)


def _native_backward(saved: Any, cotangents: tuple[Features, Weights]) -> tuple:
    kernel, (mask, memory, net), results = saved
    return None, None, *kernel.backward((mask, memory, net, results, cotangents[0]), (memory.differentiable(), net))


_native.defvjp(_native_forward, _native_backward)
