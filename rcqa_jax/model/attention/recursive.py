"""The weights of mutually recursive attention, in which the score reads the RNN's previous state."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp

from rcqa_jax.model.layer import Dropout, Text, dense, weight_init
from rcqa_jax.model.recurrent import CellWeights, directions
from rcqa_jax.ops.arrays import Features
from rcqa_jax.ops.attention import Memory
from rcqa_jax.ops.linear import linear
from rcqa_jax.ops.recursive_attention import Recursion, recursive_attention


class RecursivePass(nn.Module):
    """One direction, with the score v . tanh(W m_j + W' u_t + W'' h_{t-1})."""

    kind: str
    score: str
    attention_size: int
    gate_projection: int | None
    size: int
    reverse: bool

    @nn.compact
    def __call__(self, context: Text, memory: Text) -> Features:
        u, mask = context
        size, token_size = self.attention_size, u.shape[-1]
        joint_size = token_size + memory.features.shape[-1]
        width = self.gate_projection or joint_size
        gate = self.param("gate", weight_init, (width, width))
        if self.gate_projection:
            matrix = self.param("projection", weight_init, (joint_size, width))
            tokens, token_gates, projection = linear([u], matrix[:token_size], None, mask), None, matrix[token_size:]
        else:
            tokens, token_gates, projection = u, linear([u], gate[:token_size], None, mask), None
            gate = gate[token_size:]
        net = Recursion(
            queries=dense(size, "query", use_bias=False)(*context),
            tokens=tokens,
            token_gates=token_gates,
            projection=projection,
            gate=gate,
            cell=CellWeights(self.kind, self.size, name="cell")(width),
            state_query=self.param("state_query", weight_init, (self.size, size)),
        )
        v = self.param("v", weight_init, (size, 1))[:, 0] if self.score == "additive" else None
        keyed = Memory(memory.mask, dense(size, "key", use_bias=False)(*memory), memory.features, v)
        outputs, weights = recursive_attention(net, mask, keyed, self.reverse)
        self.sow("intermediates", "attention", weights)
        return outputs


class RecursiveMatching(nn.Module):
    """Each direction has its own attention."""

    make_pass: Callable[..., RecursivePass]
    width: int
    one_way: bool
    dropout: Dropout

    @nn.compact
    def __call__(self, context: Text, memory: Text) -> Features:
        passes = [
            self.make_pass(size, name == "backward", name=name) for name, size in directions(self.width, self.one_way)
        ]
        return self.dropout(jnp.concatenate([each(context, memory) for each in passes], axis=-1))
