"""All that an attention block of your own may need. docs/blocks.md shows how to write one."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np

from rcqa_jax.config import ModelConfig
from rcqa_jax.errors import InputError
from rcqa_jax.model.assembly import Assembly
from rcqa_jax.model.attention.outside import Block, check_options
from rcqa_jax.model.layer import Dropout, Text
from rcqa_jax.model.network import checked_features
from rcqa_jax.ops.arrays import masked_softmax

__all__ = ["Block", "Text", "check_block", "masked_softmax"]

# The tokens of each example's context and question, in a batch that is padded beyond the longest of each.
_LENGTHS, _PADDED = np.array([(6, 3), (9, 5), (1, 1)]), (11, 7)
_TOLERANCE = 1e-4


def check_block(block: type[nn.Module], width: int = 24, **options: Any) -> None:
    """Raises an InputError if padding or the other examples of a batch change what a block gives for an example."""
    check_options([block], options)
    module = Assembly(ModelConfig(hidden_size=width // 2), Dropout(0, False, np.arange(3))).outside_block(
        block, options
    )
    random = np.random.default_rng(0)

    def noise(*shape: int) -> Any:
        return random.standard_normal(shape).astype(np.float32)

    texts = [
        Text(noise(3, n, width), np.arange(n) < each[:, None]) for n, each in zip(_PADDED, _LENGTHS.T, strict=True)
    ]
    # Weights that start at zero could hide a leak.
    variables = jax.tree.map(lambda x: x + 0.2 * noise(*x.shape), module.init(jax.random.key(0), *texts))

    def output(rows: slice, lengths: Any) -> np.ndarray:
        context, question = (Text(*(x[rows, :n] for x in text)) for text, n in zip(texts, lengths, strict=True))
        with jax.default_matmul_precision("highest"):
            return np.asarray(
                checked_features(module.apply(variables, context, question), context.mask, block.__name__)
            )

    batched = output(slice(None), _PADDED)
    for row, (n, m) in enumerate(_LENGTHS):
        one = slice(row, row + 1)
        alone = output(one, (n, m))[0]
        if not (np.isfinite(alone).all() and np.isfinite(batched).all()):
            raise InputError(f"{block.__name__} gives values that are not finite; even at padding they spoil training")
        for cause, remedy, other in (
            ("the context's padding", "use context.mask wherever positions mix", output(one, (_PADDED[0], m))[0]),
            ("the question's padding", "use question.mask wherever positions mix", output(one, (n, _PADDED[1]))[0]),
            ("the other examples of its batch", "take no sum or mean over the first axis", batched[row]),
        ):
            if (change := np.abs(other[:n] - alone).max()) > _TOLERANCE * max(np.abs(alone).max(), 1):
                raise InputError(f"{block.__name__}'s output changes with {cause}, by up to {change:.2g}; {remedy}")
