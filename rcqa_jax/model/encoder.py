"""A stack of whichever layer the config puts where the papers have an RNN."""

from collections.abc import Callable, Sequence

import flax.linen as nn

from rcqa_jax.model.layer import Dropout
from rcqa_jax.model.qanet import QANetBlock
from rcqa_jax.model.recurrent import RNN
from rcqa_jax.ops.arrays import Features, Mask, Parts


class Encoder(nn.Module):
    """Reads an array, or the parts of a concatenation. Each layer gives `width` features, then drops out."""

    kind: str
    width: int
    dropout: Dropout
    qanet_block: Callable[..., QANetBlock]
    layers: int = 1
    one_way: bool = False

    @nn.compact
    def __call__(self, x: Features | Parts, mask: Mask) -> Features:
        parts = x if isinstance(x, Sequence) else [x]
        for name in (f"layer_{index}" for index in range(self.layers)):
            is_qanet = self.kind == "qanet"
            layer = self.qanet_block(name=name) if is_qanet else RNN(self.kind, self.width, self.one_way, name=name)
            parts = [self.dropout(layer(parts, mask))]
        return parts[0]


# Makes an encoder, given its name.
MakeEncoder = Callable[..., Encoder]
