"""An encoder block without recurrence (Yu et al., 2018)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from rcqa_jax.model.layer import Dropout, dense, shifts, weight_init
from rcqa_jax.ops.arrays import Features, Mask, Parts
from rcqa_jax.ops.attention import Memory, attention


def position_signal(length: int, width: int) -> Array:
    angles = jnp.arange(length)[:, None] / 10_000 ** (np.arange(width // 2) / (width // 2))
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)


class QANetBlock(nn.Module):
    """Depthwise separable convolutions, multi-head self-attention and a feed-forward layer, each a residual branch."""

    width: int
    convolutions: int
    taps: int
    heads: int
    dropout: Dropout

    @nn.compact
    def __call__(self, parts: Parts, mask: Mask) -> Features:
        x = dense(self.width, "projection")(parts, mask)
        x += position_signal(x.shape[1], self.width).astype(x.dtype)
        for index in range(self.convolutions):
            x += self.dropout(self._convolve(nn.LayerNorm(name=f"norm_{index}")(x), mask, index))
        x += self.dropout(self._attend(nn.LayerNorm(name="norm_attention")(x), mask))
        hidden = nn.relu(dense(self.width, "hidden")(nn.LayerNorm(name="norm_feed_forward")(x), mask))
        x += self.dropout(dense(self.width, "feed_forward")(hidden, mask))
        return nn.LayerNorm(name="norm_output")(x)

    def _convolve(self, x: Features, mask: Mask, index: int) -> Features:
        # Shifted products, because the gradient of XLA's grouped convolution is very slow on a CPU.
        taps = self.param(f"depthwise_{index}", weight_init, (self.taps, self.width))
        terms = [tap * moved for tap, moved in zip(taps, shifts(x * mask[..., None], len(taps)), strict=True)]
        depthwise = sum(terms[1:], terms[0])
        return nn.relu(dense(self.width, f"pointwise_{index}")(depthwise, mask))

    def _attend(self, x: Features, mask: Mask) -> Features:
        (batch, time), heads = mask.shape, self.heads

        def by_head(name: str) -> Features:
            """Each head of each example as an example of its own."""
            projected = dense(self.width, name, use_bias=False)(x, mask)
            return projected.reshape(batch, time, heads, -1).swapaxes(1, 2).reshape(batch * heads, time, -1)

        real = jnp.repeat(mask, heads, axis=0)
        pooled, _ = attention(by_head("query"), real, Memory(real, by_head("key"), by_head("value")))
        return dense(self.width, "attention")(
            pooled.reshape(batch, heads, time, -1).swapaxes(1, 2).reshape(x.shape), mask
        )


# A block keeps some fifty arrays of its input's size for the backward pass, so that pass computes them again.
RecomputedQANetBlock = nn.remat(QANetBlock)
