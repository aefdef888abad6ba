"""The GRU and the LSTM, as pytrees of their weights, and one step of each.

Each gate has its own matrices, because on a CPU XLA does not vectorise slices of one wide product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from rcqa_jax.ops.arrays import Parts, Vectors, product, sigmoid

# The output h first, then the LSTM's memory.
State = tuple[Vectors, ...]


class Gate(NamedTuple):
    input: Float[Array, "dim hidden"]
    state: Float[Array, "hidden hidden"]
    bias: Float[Array, " hidden"]


class GRU(NamedTuple):
    reset: Gate
    update: Gate
    candidate: Gate
    state_bias: Float[Array, " hidden"]

    @property
    def gates(self) -> tuple[Gate, ...]:
        return self[:3]

    def combine(self, state: State, from_input: Sequence[Vectors], from_state: Sequence[Vectors]) -> State:
        (h,), (x_r, x_z, x_n), (h_r, h_z, h_n) = state, from_input, from_state
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        n = jnp.tanh(x_n + r * (h_n + self.state_bias))
        return (n + z * (h - n),)


class LSTM(NamedTuple):
    write: Gate
    forget: Gate
    candidate: Gate
    read: Gate

    @property
    def gates(self) -> tuple[Gate, ...]:
        return self

    def combine(self, state: State, from_input: Sequence[Vectors], from_state: Sequence[Vectors]) -> State:
        write, forget, candidate, read = (x + h for x, h in zip(from_input, from_state, strict=True))
        memory = sigmoid(forget) * state[1] + sigmoid(write) * jnp.tanh(candidate)
        return sigmoid(read) * jnp.tanh(memory), memory


Cell = GRU | LSTM


def size(cell: Cell) -> int:
    return len(cell.candidate.bias)


def tape_width(cell: Cell) -> int:
    """How many floats a native kernel keeps of each step."""
    return (len(cell.gates) + 1) * size(cell)


def initial_state(cell: Cell, batch: int) -> State:
    return (jnp.zeros((batch, size(cell)), cell.candidate.bias.dtype),) * (2 if isinstance(cell, LSTM) else 1)


def step(cell: Cell, state: State, x: Parts) -> State:
    from_input = [product(x, gate.input) + gate.bias for gate in cell.gates]
    return cell.combine(state, from_input, [state[0] @ gate.state for gate in cell.gates])


def clear_padding(state: State, real: Float[Array, " batch"]) -> State:
    """Zeroes the state at padding, so that a backward pass starts afresh at each example's own last token."""
    return tuple(part * real[:, None] for part in state)
