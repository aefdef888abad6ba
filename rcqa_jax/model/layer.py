"""What the layers share: padded text, a dense layer, and dropout that belongs to examples."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, UInt32

from rcqa_jax.ops.arrays import Features, Mask, Parts
from rcqa_jax.ops.linear import linear

weight_init = nn.initializers.lecun_uniform()


class Text(NamedTuple):
    """The mask is false at padding, where the features may hold anything."""

    features: Features
    mask: Mask


class Dense(nn.Module):
    """Reads an array, or the parts of a concatenation. Given a mask, it leaves padding out."""

    features: int
    use_bias: bool
    kernel_init: nn.initializers.Initializer = weight_init
    initial_bias: float = 0.0

    @nn.compact
    def __call__(self, x: Array | Parts, mask: Mask | None = None) -> Array:
        parts = x if isinstance(x, Sequence) else [x]
        kernel = self.param("kernel", self.kernel_init, (sum(part.shape[-1] for part in parts), self.features))
        bias = (
            self.param("bias", nn.initializers.constant(self.initial_bias), (self.features,), jnp.float32)
            if self.use_bias
            else None
        )
        return linear(parts, kernel, bias, mask)


def dense(features: int, name: str, use_bias: bool = True) -> Dense:
    return Dense(features, use_bias, name=name)


def rms_norm(name: str) -> nn.RMSNorm:
    """Its epsilon is large because an unknown word's features are near zero, and must not be blown up."""
    return nn.RMSNorm(epsilon=0.01, name=name)


def shifts(x: Features, width: int) -> list[Features]:
    """`width` copies of x, each moved one step further in time, centred, with zeros moved in."""
    padded = jnp.pad(x, ((0, 0), ((width - 1) // 2, width // 2), (0, 0)))
    return [padded[:, offset : offset + x.shape[1]] for offset in range(width)]


class Dropout(nn.Module):
    """Active when there is a "dropout" key. An example's mask depends on that key and on its row number alone."""

    rate: float
    per_sequence: bool
    rows: Int[Array | np.ndarray, " batch"]

    def __call__(self, x: Features) -> Features:
        if self.rate == 0 or not self.has_rng("dropout"):
            return x
        # Hashing the coordinates fuses into the neighbouring arithmetic, which Threefry does not.
        low, high = jax.random.key_data(self.make_rng("dropout"))[:2]
        example = _hash(_hash(jnp.asarray(self.rows, jnp.uint32) + low) + high)
        token = _hash(example[:, None] + jnp.arange(1 if self.per_sequence else x.shape[1], dtype=jnp.uint32))
        bits = _hash(token[..., None] + jnp.arange(x.shape[2], dtype=jnp.uint32))
        return jnp.where(bits >= jnp.uint32(self.rate * 2**32), x * (1 / (1 - self.rate)), 0)


def _hash(x: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """A bijection in which each input bit flips each output bit half of the time (MurmurHash3's constants)."""
    x = (x ^ x >> 16) * jnp.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * jnp.uint32(0xC2B2AE35)
    return x ^ x >> 16
