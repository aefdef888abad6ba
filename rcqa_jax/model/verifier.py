"""Checks each word of the question against the text around the likely answer.

An unanswerable question in SQuAD 2.0 is mostly an answerable one with a word changed, so what gives it away is a word
that finds no support there.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from rcqa_jax.model.encoder import MakeEncoder
from rcqa_jax.model.layer import Text, dense
from rcqa_jax.ops.arrays import MASKED, Vectors, masked_softmax

# In tokens: about a phrase, a sentence and a few sentences.
REACHES = (4.0, 12.0, 36.0)
# Far from the answer, attention is damped by no more than this.
FLOOR = 0.01


def nearness(answer: Float[Array, "batch time"]) -> Float[Array, "batch reach time"]:
    """The expectation of exp(-distance / reach) from each token to the answer."""
    positions = jnp.arange(answer.shape[1])
    decay = jnp.exp(-jnp.abs(positions[:, None] - positions) / np.array(REACHES, np.float32)[:, None, None])
    return jnp.einsum("bs,rst->brt", answer, decay)


class Verifier(nn.Module):
    make_encoder: MakeEncoder

    @nn.compact
    def __call__(
        self, context: Text, question: Text, same_lemma: Bool[Array, "batch j time"], answer: Float[Array, "batch time"]
    ) -> Vectors:
        u, q, width = context.features, question.features, question.features.shape[-1]
        near = nearness(lax.stop_gradient(answer)).astype(u.dtype)
        occurs = jnp.where((same_lemma & context.mask[:, None])[:, :, None], near[:, None], 0).max(axis=-1)

        # Both texts come from one encoder, so the scores start out as their plain similarity.
        scores = jnp.einsum("bjd,btd->bjt", q + dense(width, "query", use_bias=False)(q), u) * width**-0.5
        bonus = self.param("same_lemma", nn.initializers.constant(2.0), (), jnp.float32)
        scores += bonus * same_lemma + jnp.log(near[:, 1:2] + FLOOR)
        found = masked_softmax(scores, context.mask[:, None]) @ u

        compared = nn.relu(dense(width, "compare")([q, found, q * found, occurs], question.mask))
        states = self.make_encoder(name="encoder")([compared, occurs], question.mask)
        # The largest of each feature, since one unsupported word is enough. A filler has no words at all.
        largest = jnp.where(question.mask[..., None], states, MASKED).max(axis=1)
        return jnp.where(question.mask[:, :1], largest, 0)
