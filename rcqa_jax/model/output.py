"""From the context's last features to logits for the answer's start and end."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcqa_jax.model.encoder import MakeEncoder
from rcqa_jax.model.layer import Text, dense, weight_init
from rcqa_jax.model.recurrent import CellWeights
from rcqa_jax.ops import cells
from rcqa_jax.ops.arrays import Features, Mask, Vectors, masked_softmax

Logits = Float[Array, "batch time"]


class Spans(NamedTuple):
    """The span (i, j) has the log-probability start[i] + end[j], and the span (0, 0) means "no answer"."""

    start: Logits
    end: Logits
    # With model.relevance_head, that "no answer" in its two kinds: the logit that the context is irrelevant, and the
    # logit that, being relevant, it still does not answer.
    doubts: Float[Array, "batch 2"] | None = None


def pool(weights: Logits, features: Features) -> Vectors:
    return jnp.einsum("bt,btd->bd", weights.astype(features.dtype), features)


class LinearOutput(nn.Module):
    """BiDAF's output layer and Hatch's (section 4.5): the start reads `last`, and the end one more RNN over it."""

    make_encoder: MakeEncoder

    @nn.compact
    def __call__(self, earlier: Sequence[Features], last: Features, mask: Mask) -> tuple[Logits, Logits]:
        def logits(name: str, parts: Sequence[Features]) -> Logits:
            return sum(dense(1, f"{name}_{index}")(part, mask) for index, part in enumerate(parts))[..., 0]  # type: ignore[index]

        reread = self.make_encoder(name="encoder")(last, mask)
        return logits("start", [last, *earlier]), logits("end", [reread, *earlier])


class Summary(nn.Module):
    """A text as one vector, pooled by additive attention with a learned query."""

    size: int

    @nn.compact
    def __call__(self, text: Text) -> Vectors:
        scores = dense(1, "v", use_bias=False)(jnp.tanh(dense(self.size, "key")(*text)))[..., 0]
        return pool(masked_softmax(scores, text.mask), text.features)


class Pointer(nn.Module):
    """Two steps of additive attention over the context with a GRU between, from a summary of the question."""

    size: int

    @nn.compact
    def __call__(self, context: Text, question: Text) -> tuple[Logits, Logits]:
        size = self.size
        keys = dense(size, "key", use_bias=False)(*context)
        query, v = dense(size, "query", use_bias=False), self.param("v", weight_init, (size, 1))[:, 0]

        def point(state: Vectors) -> Logits:
            return jnp.tanh(keys + query(state)[:, None]) @ v

        state = Summary(size, name="summary")(question)
        start = point(state)
        attended = pool(masked_softmax(start, context.mask), context.features)
        cell = CellWeights("gru", state.shape[-1], name="cell")(attended.shape[-1])
        (state,) = cells.step(cell, (state,), [attended])
        return start, point(state)
