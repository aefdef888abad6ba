"""Bidirectional attention flow (Seo et al., 2016)."""

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.layer import Dropout, Text, dense, weight_init
from rcqa_jax.ops.arrays import Features, masked_softmax


class AttentionFlow(nn.Module):
    dropout: Dropout

    @nn.compact
    def __call__(self, context: Text, question: Text) -> Features:
        u, q = context.features, question.features
        similarity = self._similarity(self.dropout(u), self.dropout(q))
        to_question = masked_softmax(similarity, question.mask[:, None], axis=2)
        to_context = masked_softmax(similarity, context.mask[..., None], axis=1)
        self.sow("intermediates", "attention", to_question)
        a = to_question @ q
        b = to_question @ (to_context.swapaxes(1, 2) @ u)  # In this order, no context x context matrix is formed.
        return jnp.concatenate([u, a, u * a, u * b], axis=-1)

    def _similarity(self, u: Features, q: Features) -> Features:
        """w . [u_i, q_j, u_i * q_j] + b, a term at a time."""
        product = self.param("product", weight_init, (u.shape[-1], 1))[:, 0]
        return (
            dense(1, "context")(u)
            + dense(1, "question", use_bias=False)(q).swapaxes(1, 2)
            + u @ (q * product).swapaxes(1, 2)
        )
