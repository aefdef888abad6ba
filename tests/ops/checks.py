"""What the ops' tests share: every tuned path, seeded inputs, and a comparison of values and gradients."""

import jax
import numpy as np
import pytest
from hypothesis import strategies as st

from rcqa_jax.ops import libraries, paths
from rcqa_jax.ops.cells import GRU, LSTM, Gate

NATIVE = list(libraries.usable())
EXACT = [path for path in NATIVE if path != libraries.ROUNDING]
TUNED = [*NATIVE, paths.GPU]
EVERY = [*TUNED, paths.SCAN]
# bfloat16 keeps 8 bits of each factor.
ROUNDING_ERROR = 3e-2
needs_kernels = pytest.mark.skipif(not NATIVE, reason="the kernels were not built")

# Around each vector's and each tile's width.
sizes = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 31, 32, 33, 50])
batches = st.sampled_from([1, 2, 5, 6, 7, 9, 13])
seeds = st.integers(0, 2**16)


class Draw:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)

    def __call__(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def matrix(self, rows, columns):
        return self(rows, columns) / np.float32(rows**0.5)

    def mask(self, batch, time):
        """A full row, then an empty one, one of a single token, one with gaps, and rows of any length."""
        lengths = [time, 0, 1, time, *self.random.integers(time + 1, size=batch)][:batch]
        mask = np.arange(time) < np.array(lengths)[:, None]
        mask[3:4] &= self.random.random(time) < 0.6
        return mask

    def cell(self, kind, input_size, size):
        gates = [Gate(self.matrix(input_size, size), self.matrix(size, size), self(size)) for _ in range(4)]
        return LSTM(*gates) if kind == "lstm" else GRU(*gates[:3], self(size))


def values_and_gradients(function, *inputs):
    """The function's values as inference gets them, the same as training does, and their gradients."""

    @jax.jit
    def both(*inputs):
        values, pullback = jax.vjp(function, *inputs)
        draw = Draw(1)
        return function(*inputs), values, pullback(jax.tree.map(lambda value: draw(*value.shape), values))

    return jax.device_get(both(*inputs))


def assert_paths_match(tuned, function, *inputs, definition=None, tolerance=2e-5):
    """Each array's error is measured against its own largest element."""
    with paths.using(paths.SCAN):
        expected = values_and_gradients(definition or function, *inputs)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(expected))
    for path in tuned:
        allowed = max(tolerance, ROUNDING_ERROR) if path == libraries.ROUNDING else tolerance
        with paths.using(path):
            actual = values_and_gradients(function, *inputs)
        for (name, wanted), got in zip(jax.tree.leaves_with_path(expected), jax.tree.leaves(actual), strict=True):
            scale = np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed * scale, err_msg=f"{path} {name}")
