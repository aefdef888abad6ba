"""One vector for each distinct word, read from its characters."""

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from rcqa_jax.config import ModelConfig
from rcqa_jax.model.layer import weight_init
from rcqa_jax.model.recurrent import RNN

Spellings = Int[Array, "words letters"]


class Characters(nn.Module):
    """A max-pooled CNN, or the final states of a bidirectional RNN. Neither sees the padding after a word."""

    config: ModelConfig
    alphabet_size: int

    @nn.compact
    def __call__(self, spellings: Spellings) -> Float[Array, "words dim"]:
        size, mask = self.config.character_size, spellings > 0
        table = self.param("embedding", nn.initializers.normal(1.0), (self.alphabet_size, size)).at[0].set(0)
        if self.config.characters == "cnn":
            kernel = self.param("kernel", weight_init, (self.config.character_width, size, size))
            bias = self.param("bias", nn.initializers.zeros, (size,))
            return nn.relu(pooled_convolution(spellings, table, kernel) + bias) * mask[:, :1]
        half = (size + 1) // 2
        states = RNN(self.config.characters, 2 * half, name="rnn")([table[spellings]], mask)
        last = jnp.maximum(mask.sum(axis=1) - 1, 0)
        return jnp.concatenate([states[jnp.arange(len(last)), last, :half], states[:, 0, half:]], axis=-1)


def pooled_convolution(
    spellings: Spellings, table: Float[Array, "alphabet dim"], kernel: Float[Array, "width dim filters"]
) -> Float[Array, "words filters"]:
    """Each filter's largest response over a word's characters, with the window centred on each in turn.

    Only the winning window has a gradient. So it is found outside autodiff, and only its response is computed inside.
    """
    width = len(kernel)
    padded = jnp.pad(spellings, ((0, 0), ((width - 1) // 2, width // 2)))
    start = _winning_windows(padded, spellings > 0, *lax.stop_gradient((table, kernel)))
    responses = table @ kernel  # [width, alphabet, filters]: what each character adds at each place of the window
    terms = [
        jnp.take_along_axis(responses[place], jnp.take_along_axis(padded, start + place, axis=1), axis=0)
        for place in range(width)
    ]
    return sum(terms[1:], terms[0])


def _winning_windows(padded: Spellings, real: Array, table: Array, kernel: Array) -> Int[Array, "words filters"]:
    def step(carry: tuple, inputs: tuple[Array, Array, Array]) -> tuple[tuple, None]:
        (window, best, start), (position, entering, is_real) = carry, inputs
        window = [*window, table[entering]]
        response = sum(x @ matrix for x, matrix in zip(window, kernel, strict=True))
        wins = (response > best) & is_real[:, None]
        return (window[1:], jnp.where(wins, response, best), jnp.where(wins, position, start)), None

    lead, shape = len(kernel) - 1, (len(padded), kernel.shape[-1])
    carry = [table[x] for x in padded.T[:lead]], jnp.full(shape, -jnp.inf, table.dtype), jnp.zeros(shape, jnp.int32)
    return lax.scan(step, carry, (jnp.arange(real.shape[1]), padded.T[lead:], real.T))[0][2]
