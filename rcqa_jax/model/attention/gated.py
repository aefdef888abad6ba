"""Question-aware context (Hatch, section 4.3)."""

import flax.linen as nn

from rcqa_jax.model.attention.matching import Matching
from rcqa_jax.model.layer import Features, Layer, Text


class Block(Layer):
    @nn.compact
    def __call__(self, context: Text, question: Text) -> Features:
        config = self.config
        matching = Matching(config, self.dropout, config.recursive_gated, config.gated_one_way, name="matching")
        return matching(context, memory=question)
