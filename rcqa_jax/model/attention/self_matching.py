"""The context matched against itself (Hatch, section 4.4)."""

import flax.linen as nn

from rcqa_jax.model.attention.matching import Matching
from rcqa_jax.model.layer import Features, Layer, Text


class Block(Layer):
    @nn.compact
    def __call__(self, context: Text, question: Text) -> Features:
        matching = Matching(self.config, self.dropout, self.config.recursive_self_matching, name="matching")
        return matching(context, memory=context)
