"""A stack of whichever layer the config puts where the papers have an RNN."""

import flax.linen as nn

from rcqa_jax.model.layer import Layer
from rcqa_jax.model.qanet import QANetBlock
from rcqa_jax.model.recurrent import RNN
from rcqa_jax.ops.arrays import Features, Mask, Parts


class Encoder(Layer):
    """Gives 2H features for each token, with dropout after each layer."""

    layers: int = 1
    one_way: bool = False

    @nn.compact
    def __call__(self, parts: Parts, mask: Mask) -> Features:
        for index in range(self.layers):
            if self.config.sequence_layer == "qanet":
                x = QANetBlock(self.config, self.dropout, name=f"layer_{index}")(parts, mask)
            else:
                x = RNN(self.config.sequence_layer, self.width, self.one_way, name=f"layer_{index}")(parts, mask)
            parts = [self.dropout(x)]
        return parts[0]
