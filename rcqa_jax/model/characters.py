"""One vector for each distinct word, read from its characters."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rcqa_jax.model.layer import weight_init
from rcqa_jax.model.recurrent import RNN
from rcqa_jax.ops.pooled_convolution import Spellings, pooled_convolution


class Characters(nn.Module):
    """A max-pooled CNN, or the final states of a bidirectional RNN. Neither sees the padding after a word."""

    kind: str
    alphabet_size: int
    size: int
    taps: int
    initial_scale: float

    @nn.compact
    def __call__(self, spellings: Spellings) -> Float[Array, "words dim"]:
        size, mask = self.size, spellings > 0
        table_init = nn.initializers.normal(self.initial_scale)
        table = self.param("embedding", table_init, (self.alphabet_size, size))
        table = jnp.where(np.arange(len(table))[:, None] > 0, table, 0)
        if self.kind == "cnn":
            kernel = self.param("kernel", weight_init, (self.taps, size, size))
            bias = self.param("bias", nn.initializers.zeros, (size,))
            return nn.relu(pooled_convolution(spellings, table, kernel) + bias) * mask[:, :1]
        half = (size + 1) // 2
        states = RNN(self.kind, 2 * half, name="rnn")([table[spellings]], mask)
        last = jnp.maximum(mask.sum(axis=1) - 1, 0)
        return jnp.concatenate([states[jnp.arange(last.shape[0]), last][:, :half], states[:, 0, half:]], axis=-1)
