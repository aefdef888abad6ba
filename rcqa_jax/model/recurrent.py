"""GRU and LSTM cells as pure functions of their weights, and the scan that runs them.

Each gate has its own matrices. On a CPU that is about twice as fast as slicing one wide product, because XLA does not
vectorise the slices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from rcqa_jax.model.layer import Features, Mask, weight_init

Vectors = Float[Array, "batch dim"]
# The output h first, then the LSTM's memory.
State = tuple[Vectors, ...]
# An input as the pieces of a concatenation. Kept apart, frozen word vectors cost nothing in the backward pass.
Parts = Sequence[Array]


def sigmoid(x: Array) -> Array:
    """The logistic function by way of tanh, which XLA computes faster than an exponential and a division."""
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


class Gate(NamedTuple):
    input: Sequence[Float[Array, "dim hidden"]]
    state: Float[Array, "hidden hidden"]
    bias: Float[Array, " hidden"]

    def __call__(self, x: Parts, h: Vectors) -> Vectors:
        return self.from_input(x) + h @ self.state

    def from_input(self, x: Parts) -> Vectors:
        return sum((part @ matrix for part, matrix in zip(x, self.input, strict=True)), self.bias[None])


class GRU(NamedTuple):
    reset: Gate
    update: Gate
    candidate: Gate
    state_bias: Float[Array, " hidden"]

    def initial_state(self, batch: int) -> State:
        return (jnp.zeros((batch, len(self.state_bias)), self.state_bias.dtype),)

    def __call__(self, state: State, x: Parts) -> State:
        (h,) = state
        r, z = sigmoid(self.reset(x, h)), sigmoid(self.update(x, h))
        n = jnp.tanh(self.candidate.from_input(x) + r * (h @ self.candidate.state + self.state_bias))
        return (n + z * (h - n),)


class LSTM(NamedTuple):
    write: Gate
    forget: Gate
    candidate: Gate
    read: Gate

    def initial_state(self, batch: int) -> State:
        return (jnp.zeros((batch, len(self.read.bias)), self.read.bias.dtype),) * 2

    def __call__(self, state: State, x: Parts) -> State:
        h, memory = state
        memory = sigmoid(self.forget(x, h)) * memory + sigmoid(self.write(x, h)) * jnp.tanh(self.candidate(x, h))
        return sigmoid(self.read(x, h)) * jnp.tanh(memory), memory


class Cell(nn.Module):
    """Owns a cell's weights and returns the cell, a pytree that `lax.scan` can close over."""

    kind: str
    size: int

    @nn.compact
    def __call__(self, *input_sizes: int) -> GRU | LSTM:
        def gate(name: str, bias: float = 0.0) -> Gate:
            matrix = self.param(f"{name}_input", weight_init, (sum(input_sizes), self.size))
            return Gate(
                jnp.split(matrix, np.cumsum(input_sizes)[:-1]),
                self.param(f"{name}_state", weight_init, (self.size, self.size)),
                self.param(f"{name}_bias", nn.initializers.constant(bias), (self.size,), jnp.float32),
            )

        if self.kind == "lstm":
            return LSTM(gate("write"), gate("forget", bias=1.0), gate("candidate"), gate("read"))
        state_bias = self.param("state_bias", nn.initializers.zeros, (self.size,))
        return GRU(gate("reset"), gate("update"), gate("candidate"), state_bias)


def clear_padding(state: State, real: Float[Array, " batch"]) -> State:
    """Zeroes the state at padding, so that a backward pass starts afresh at each example's own last token."""
    return tuple(part * real[:, None] for part in state)


def scan(cell: GRU | LSTM, x: Parts, mask: Mask, reverse: bool = False) -> Features:
    def step(state: State, inputs: tuple[Parts, Array]) -> tuple[State, Vectors]:
        x_t, real = inputs
        state = clear_padding(cell(state, x_t), real)
        return state, state[0]

    inputs = [part.swapaxes(0, 1) for part in x], mask.T.astype(x[0].dtype)
    return lax.scan(step, cell.initial_state(len(mask)), inputs, reverse=reverse)[1].swapaxes(0, 1)


def directions(width: int, one_way: bool) -> list[tuple[str, int, bool]]:
    """The name, the size and the `reverse` flag of each pass of an RNN that gives `width` features."""
    return [("forward", width, False)] if one_way else [("forward", width // 2, False), ("backward", width // 2, True)]


class RNN(nn.Module):
    kind: str
    width: int
    one_way: bool = False

    @nn.compact
    def __call__(self, x: Parts, mask: Mask) -> Features:
        passes = [
            scan(Cell(self.kind, size, name=name)(*(part.shape[-1] for part in x)), x, mask, reverse)
            for name, size, reverse in directions(self.width, self.one_way)
        ]
        return jnp.concatenate(passes, axis=-1)
