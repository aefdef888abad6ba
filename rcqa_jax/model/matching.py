"""R-Net's gated attention-based RNN, which matches a context against the question or against itself."""

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.additive import additive_scores
from rcqa_jax.model.encoder import Encoder
from rcqa_jax.model.layer import Features, Layer, Text, dense, masked_softmax, rms_norm, weight_init
from rcqa_jax.model.recurrent import directions, sigmoid
from rcqa_jax.model.recursive import RecursivePass


class Matching(Layer):
    """Each token u_t attends to a memory, giving c_t; a gate scales [u_t, c_t]; an RNN reads the result."""

    recursive: bool
    one_way: bool = False

    @nn.compact
    def __call__(self, context: Text, memory: Text) -> Features:
        matched = self._match(context, memory)
        return context.features + matched if self.config.attention_residual else matched

    def _match(self, context: Text, memory: Text) -> Features:
        if self.recursive:
            passes = [
                RecursivePass(self.config, size, reverse, name=name)(context, memory)
                for name, size, reverse in directions(self.width, self.one_way)
            ]
            return self.dropout(jnp.concatenate(passes, axis=-1))

        u, c = context.features, self._attend(context, memory)
        x = jnp.concatenate([u, c, u * c] if self.config.attention_product else [u, c], axis=-1)
        if self.config.gate_projection:
            x = dense(self.width, "projection", use_bias=False)(x)
        x *= sigmoid(dense(x.shape[-1], "gate", use_bias=False)(x))
        return Encoder(self.config, self.dropout, one_way=self.one_way, name="encoder")([x], context.mask)

    def _attend(self, context: Text, memory: Text) -> Features:
        """Hatch's equations 4 to 6, or the same with a scaled dot product for a score."""
        size = self.config.attention_size or self.width
        queries = dense(size, "query", use_bias=False)(context.features)
        keys = dense(size, "key", use_bias=False)(memory.features)
        if self.config.attention_score == "additive":
            scores = additive_scores(queries, keys, self.param("v", weight_init, (size, 1))[:, 0])
        else:
            if self.config.attention_norm:
                queries, keys = rms_norm("query_norm")(queries), rms_norm("key_norm")(keys)
            scores = jnp.einsum("btd,bjd->btj", queries * size**-0.5, keys)
        weights = masked_softmax(scores, memory.mask[:, None])
        self.sow("intermediates", "attention", weights)
        return weights @ memory.features
