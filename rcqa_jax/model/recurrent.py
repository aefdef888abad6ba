"""The weights of GRU and LSTM cells, and the layer that runs them."""

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.layer import weight_init
from rcqa_jax.ops.arrays import Features, Mask, Parts
from rcqa_jax.ops.cells import GRU, LSTM, Cell, Gate
from rcqa_jax.ops.recurrence import recurrence


class CellWeights(nn.Module):
    """Owns a cell's weights and returns the cell, a pytree that the ops take."""

    kind: str
    size: int

    @nn.compact
    def __call__(self, input_size: int) -> Cell:
        def gate(name: str, bias: float = 0.0) -> Gate:
            return Gate(
                self.param(f"{name}_input", weight_init, (input_size, self.size)),
                self.param(f"{name}_state", weight_init, (self.size, self.size)),
                self.param(f"{name}_bias", nn.initializers.constant(bias), (self.size,), jnp.float32),
            )

        if self.kind == "lstm":
            return LSTM(gate("write"), gate("forget", bias=1.0), gate("candidate"), gate("read"))
        state_bias = self.param("state_bias", nn.initializers.zeros, (self.size,))
        return GRU(gate("reset"), gate("update"), gate("candidate"), state_bias)


def directions(width: int, one_way: bool) -> list[tuple[str, int]]:
    """The name and the size of each pass of an RNN that gives `width` features."""
    return [("forward", width)] if one_way else [("forward", width // 2), ("backward", width // 2)]


class RNN(nn.Module):
    kind: str
    width: int
    one_way: bool = False

    @nn.compact
    def __call__(self, x: Parts, mask: Mask) -> Features:
        input_size, passes = sum(part.shape[-1] for part in x), directions(self.width, self.one_way)
        return recurrence(x, mask, *(CellWeights(self.kind, size, name=name)(input_size) for name, size in passes))
