"""An encoder block without recurrence (Yu et al., 2018)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

from rcqa_jax.model.layer import Features, Layer, Mask, dense, masked_softmax, shifts, weight_init


def position_signal(length: int, width: int) -> np.ndarray:
    angles = np.arange(length)[:, None] / 10_000 ** (np.arange(width // 2) / (width // 2))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)


class QANetBlock(Layer):
    """Depthwise separable convolutions, multi-head self-attention and a feed-forward layer, each a residual branch."""

    @nn.compact
    def __call__(self, x: Features, mask: Mask) -> Features:
        x = dense(self.width, "projection")(x) + position_signal(x.shape[1], self.width).astype(x.dtype)
        for index in range(self.config.qanet_convolutions):
            x += self.dropout(self._convolve(nn.LayerNorm(name=f"norm_{index}")(x), mask, index))
        x += self.dropout(self._attend(nn.LayerNorm(name="norm_attention")(x), mask))
        hidden = nn.relu(dense(self.width, "hidden")(nn.LayerNorm(name="norm_feed_forward")(x)))
        x += self.dropout(dense(self.width, "feed_forward")(hidden))
        return nn.LayerNorm(name="norm_output")(x)

    def _convolve(self, x: Features, mask: Mask, index: int) -> Features:
        # Shifted products, because the gradient of XLA's grouped convolution is very slow on a CPU.
        taps = self.param(f"depthwise_{index}", weight_init, (self.config.qanet_width, self.width))
        depthwise = sum(tap * moved for tap, moved in zip(taps, shifts(x * mask[..., None], len(taps)), strict=True))
        return nn.relu(dense(self.width, f"pointwise_{index}")(depthwise))

    def _attend(self, x: Features, mask: Mask) -> Features:
        queries, keys, values = (
            dense(self.width, name, use_bias=False)(x).reshape(*mask.shape, self.config.qanet_heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum("bthd,bjhd->bhtj", queries * keys.shape[-1] ** -0.5, keys)
        weights = masked_softmax(scores, mask[:, None, None])
        return dense(self.width, "attention")(jnp.einsum("bhtj,bjhd->bthd", weights, values).reshape(x.shape))
