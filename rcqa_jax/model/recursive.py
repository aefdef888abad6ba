"""Mutually recursive attention: the score reads the RNN's previous state, so attention runs inside the scan."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from rcqa_jax.config import ModelConfig
from rcqa_jax.model.additive import additive_scores
from rcqa_jax.model.layer import Features, Text, dense, masked_softmax, weight_init
from rcqa_jax.model.recurrent import GRU, LSTM, Cell, State, clear_padding, sigmoid

Steps = Float[Array, "time batch dim"]


class Memory(NamedTuple):
    keys: Float[Array, "batch j size"]
    values: Float[Array, "batch j dim"]
    v: Float[Array, " size"] | None  # None for dot-product scores


class Recurrence(NamedTuple):
    """The weights that act inside the scan, and all that could be computed before it."""

    cell: GRU | LSTM
    state_query: Float[Array, "hidden size"]
    projection: Float[Array, "dim width"] | None  # The part that multiplies c_t, as is `gate` without a projection.
    gate: Float[Array, "dim width"]
    queries: Steps
    tokens: Steps  # u_t, or its share of the projection
    token_gates: Steps | None  # The share of u_t in the gate, where nothing is projected.


class RecursivePass(nn.Module):
    """One direction, with the score v . tanh(W m_j + W' u_t + W'' h_{t-1})."""

    config: ModelConfig
    size: int
    reverse: bool

    @nn.compact
    def __call__(self, context: Text, memory: Text) -> Features:
        config, u = self.config, context.features.swapaxes(0, 1)
        size, token_size = config.attention_size or 2 * config.hidden_size, u.shape[-1]
        joint_size = token_size + memory.features.shape[-1]
        width = 2 * config.hidden_size if config.gate_projection else joint_size
        gate = self.param("gate", weight_init, (width, width))
        if config.gate_projection:
            matrix = self.param("projection", weight_init, (joint_size, width))
            tokens, token_gates, projection = u @ matrix[:token_size], None, matrix[token_size:]
        else:
            tokens, token_gates, projection, gate = u, u @ gate[:token_size], None, gate[token_size:]
        recurrence = Recurrence(
            cell=Cell(config.sequence_layer, self.size, name="cell")(width),
            state_query=self.param("state_query", weight_init, (self.size, size)),
            projection=projection,
            gate=gate,
            queries=dense(size, "query", use_bias=False)(u),
            tokens=tokens,
            token_gates=token_gates,
        )
        v = self.param("v", weight_init, (size, 1))[:, 0] if config.attention_score == "additive" else None
        keyed = Memory(dense(size, "key", use_bias=False)(memory.features), memory.features, v)
        states, weights = _recur(self.reverse, recurrence, keyed, context.mask, memory.mask)
        self.sow("intermediates", "attention", weights.swapaxes(0, 1))
        return states.swapaxes(0, 1)


def _scan(
    reverse: bool, net: Recurrence, memory: Memory, mask: Array, memory_mask: Array, probes: tuple[Steps, Steps] | None
) -> tuple[Steps, tuple[Steps, Steps]]:
    """The states, and each step's query and attention. `probes` are zeros added to the scores and to c_t."""

    @jax.checkpoint
    def score(query: Array) -> Array:
        if memory.v is None:
            return jnp.einsum("bd,bjd->bj", query * query.shape[-1] ** -0.5, memory.keys)
        return (jnp.tanh(query[:, None] + memory.keys) * memory.v).sum(axis=-1)

    def step(state: State, inputs: tuple) -> tuple[State, tuple[Array, tuple[Array, Array]]]:
        query, token, token_gate, real, probe = inputs
        score_probe, pooled_probe = probe or (0, 0)
        query += state[0] @ net.state_query
        weights = masked_softmax(score(query) + score_probe, memory_mask)
        pooled = jnp.einsum("bj,bjd->bd", weights, memory.values) + pooled_probe
        if net.projection is None:
            x = jnp.concatenate([token, pooled], axis=-1) * sigmoid(token_gate + pooled @ net.gate)
        else:
            x = token + pooled @ net.projection
            x *= sigmoid(x @ net.gate)
        state = clear_padding(net.cell(state, [x]), real)
        return state, (state[0], (query, weights))

    inputs = net.queries, net.tokens, net.token_gates, mask.T.astype(net.tokens.dtype), probes
    return lax.scan(step, net.cell.initial_state(len(mask)), inputs, reverse=reverse)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(
    reverse: bool, net: Recurrence, memory: Memory, mask: Bool[Array, "batch t"], memory_mask: Bool[Array, "batch j"]
) -> tuple[Steps, Steps]:
    """The states, and the attention, which is for display and carries no gradient.

    Plain autodiff would add to the gradient of the whole memory at every step. Here the backward scan only yields the
    cotangents of the scores and of c_t, and the memory's gradient follows from them in bulk.
    """
    states, (_, weights) = _scan(reverse, net, memory, mask, memory_mask, None)
    return states, weights


def _recur_forward(reverse: bool, net: Recurrence, memory: Memory, mask: Array, memory_mask: Array) -> tuple:
    sizes = memory.values.shape[1:]
    probes = tuple(jnp.zeros((*mask.T.shape, size), memory.values.dtype) for size in sizes)

    def run(net: Recurrence, probes: tuple[Steps, Steps]) -> Any:
        return _scan(reverse, net, memory, mask, memory_mask, probes)

    states, pullback, (queries, weights) = jax.vjp(run, net, probes, has_aux=True)
    return (states, weights), (pullback, memory, queries, weights)


def _recur_backward(reverse: bool, saved: tuple, cotangents: tuple[Steps, Steps]) -> tuple:
    pullback, memory, queries, weights = saved
    d_net, (d_scores, d_pooled) = pullback(cotangents[0])
    if memory.v is None:
        d_keys, d_v = jnp.einsum("tbj,tbd->bjd", d_scores, queries * queries.shape[-1] ** -0.5), None
    else:
        scores = functools.partial(additive_scores, queries.swapaxes(0, 1))
        d_keys, d_v = jax.vjp(scores, memory.keys, memory.v)[1](d_scores.swapaxes(0, 1))
    return d_net, Memory(d_keys, jnp.einsum("tbj,tbd->bjd", weights, d_pooled), d_v), None, None


_recur.defvjp(_recur_forward, _recur_backward)
