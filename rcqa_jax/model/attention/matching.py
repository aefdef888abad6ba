"""R-Net's gated attention-based RNN, which matches a context against the question or against itself."""

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.attention.recursive import RecursivePass
from rcqa_jax.model.encoder import Encoder
from rcqa_jax.model.layer import Layer, Text, dense, rms_norm, weight_init
from rcqa_jax.model.recurrent import directions
from rcqa_jax.ops.arrays import Features, sigmoid
from rcqa_jax.ops.attention import Memory, attention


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
                RecursivePass(self.config, size, name == "backward", name=name)(context, memory)
                for name, size in directions(self.width, self.one_way)
            ]
            return self.dropout(jnp.concatenate(passes, axis=-1))

        (u, mask), c = context, self._attend(context, memory)
        parts = [u, c, u * c] if self.config.attention_product else [u, c]
        if self.config.gate_projection:
            x = dense(self.width, "projection", use_bias=False)(parts, mask)
        else:
            x = jnp.concatenate(parts, axis=-1)
        x *= sigmoid(dense(x.shape[-1], "gate", use_bias=False)(x, mask))
        return Encoder(self.config, self.dropout, one_way=self.one_way, name="encoder")([x], mask)

    def _attend(self, context: Text, memory: Text) -> Features:
        """Hatch's equations 4 to 6, or the same with a scaled dot product for a score."""
        size = self.config.attention_size or self.width
        queries, keys = dense(size, "query", use_bias=False)(*context), dense(size, "key", use_bias=False)(*memory)
        v = self.param("v", weight_init, (size, 1))[:, 0] if self.config.attention_score == "additive" else None
        if v is None and self.config.attention_norm:
            queries, keys = rms_norm("query_norm")(queries), rms_norm("key_norm")(keys)
        pooled, weights = attention(queries, context.mask, Memory(memory.mask, keys, memory.features, v))
        self.sow("intermediates", "attention", weights)
        return pooled
