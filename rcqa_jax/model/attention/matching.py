"""R-Net's gated attention-based RNN, which matches a context against the question or against itself."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.errors import InputError
from rcqa_jax.model.encoder import MakeEncoder
from rcqa_jax.model.layer import Text, dense, rms_norm, weight_init
from rcqa_jax.ops.arrays import Features, sigmoid
from rcqa_jax.ops.attention import Memory, attention


class MatchingBlock(nn.Module):
    """The context matched against the question (Hatch, section 4.3) or against itself (section 4.4)."""

    make_matching: Callable[..., nn.Module]
    reads_itself: bool
    residual: bool

    @nn.compact
    def __call__(self, context: Text, question: Text) -> Features:
        matched = self.make_matching(name="matching")(context, context if self.reads_itself else question)
        if self.residual and matched.shape != context.features.shape:
            raise InputError(f"model.attention_residual needs {matched.shape[-1]} features before {self.name}")
        return context.features + matched if self.residual else matched


class Matching(nn.Module):
    """Each token u_t attends to a memory, giving c_t; a gate scales [u_t, c_t]; an RNN reads the result."""

    make_encoder: MakeEncoder
    score: str
    size: int
    projection: int | None  # of the gate's input
    normalised: bool
    with_product: bool

    @nn.compact
    def __call__(self, context: Text, memory: Text) -> Features:
        (u, mask), c = context, self._attend(context, memory)
        parts = [u, c, u * c] if self.with_product else [u, c]
        if self.projection:
            x = dense(self.projection, "projection", use_bias=False)(parts, mask)
        else:
            x = jnp.concatenate(parts, axis=-1)
        x *= sigmoid(dense(x.shape[-1], "gate", use_bias=False)(x, mask))
        return self.make_encoder(name="encoder")(x, mask)

    def _attend(self, context: Text, memory: Text) -> Features:
        """Hatch's equations 4 to 6, or the same with a scaled dot product for a score."""
        size = self.size
        queries, keys = dense(size, "query", use_bias=False)(*context), dense(size, "key", use_bias=False)(*memory)
        v = self.param("v", weight_init, (size, 1))[:, 0] if self.score == "additive" else None
        if v is None and self.normalised:
            queries, keys = rms_norm("query_norm")(queries), rms_norm("key_norm")(keys)
        pooled, weights = attention(queries, context.mask, Memory(memory.mask, keys, memory.features, v))
        self.sow("intermediates", "attention", weights)
        return pooled
