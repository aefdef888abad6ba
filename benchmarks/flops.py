"""The arithmetic that R-Net's equations call for, and the most that this machine can do."""

import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from rcqa_jax.batch import Inputs
from rcqa_jax.config import settings

MATRIX_SIZE = 2048


def rnet_step_flops(params: Any, batch: Inputs, vector_size: int) -> float:
    """Two for each multiply-add, three times over for the backward pass. Padding counts for nothing."""
    n, m = batch.context_length.astype(float), batch.question_length + 1.0  # with the null token
    total = 0.0
    for name, weight in settings.flatten(params).items():
        if name.endswith("characters.kernel"):
            total += (
                6
                * weight.size
                * np.count_nonzero(batch.words.characters[np.unique([*batch.context.flat, *batch.question.flat])])
            )
        elif name.endswith(".v"):  # A score, and a term of the weighted sum, for each pair of tokens.
            total += 12 * weight.size * (n * (m if name.startswith("gated") else n)).sum()
        elif weight.ndim == 2 and not name.startswith("embedding"):
            tokens = (n + m if name.startswith("encoder") else m if name.startswith("gated.matching.key") else n).sum()
            is_first = name.startswith("encoder.layer_0") and name.endswith("_input")
            total += (
                6 * weight.size - 2 * is_first * vector_size * weight.shape[1]
            ) * tokens  # Frozen vectors need no gradient.
    return total


def matmul_rate() -> float:
    """FLOP a second of large float32 products, one on each device: the best of three."""
    multiply = jax.pmap(lambda x: x @ x)
    size = MATRIX_SIZE * (1 if jax.default_backend() == "cpu" else 4)
    x, seconds = multiply(jnp.ones((jax.local_device_count(), size, size))).block_until_ready(), []
    for _ in range(3):
        began = time.perf_counter()
        multiply(x).block_until_ready()
        seconds.append(time.perf_counter() - began)
    return 2 * size * x.size / min(seconds)
