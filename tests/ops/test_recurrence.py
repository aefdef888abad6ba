import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rcqa_jax.ops import libraries, paths
from rcqa_jax.ops.cells import GRU, Gate
from rcqa_jax.ops.recurrence import recurrence
from tests.ops.checks import (
    EVERY,
    EXACT,
    NATIVE,
    ROUNDING_ERROR,
    TUNED,
    Draw,
    assert_paths_match,
    batches,
    seeds,
    sizes,
    values_and_gradients,
)

KINDS = ["gru", "lstm"]


def layer(kind, size, widths, batch, time, directions=2, seed=0):
    draw = Draw(seed)
    mask, x = draw.mask(batch, time), [draw(batch, time, width) for width in widths]
    return mask, x, [draw.cell(kind, sum(widths), size) for _ in range(directions)]


@settings(max_examples=10)
@given(
    st.sampled_from(KINDS),
    sizes,
    st.lists(sizes, min_size=1, max_size=3),
    batches,
    st.integers(1, 6),
    st.integers(1, 2),
    seeds,
)
@example("gru", 1, [1], 1, 1, 1, 0)
@example("lstm", 75, [300], 13, 40, 2, 0)  # several chunks of steps, and a product in several blocks
@example("gru", 100, [3], 410, 2, 2, 0)  # a step in several parts
def test_every_path_gives_the_definitions_values_and_gradients(kind, size, widths, batch, time, directions, seed):
    mask, x, cells = layer(kind, size, widths, batch, time, directions, seed)
    assert_paths_match(TUNED, lambda x, cells: recurrence(x, mask, *cells), x, cells)


@pytest.mark.parametrize("kind", KINDS)
def test_huge_inputs_saturate(kind):
    mask, (x,), cells = layer(kind, 9, [5], 5, 4)
    x[:, ::2] *= 1e30
    with paths.using(paths.SCAN):
        expected = recurrence([x], mask, *cells)
    for path in TUNED:
        with paths.using(path):
            values, _, gradients = values_and_gradients(lambda x, cells: recurrence([x], mask, *cells), x, cells)
        np.testing.assert_allclose(values, expected, atol=ROUNDING_ERROR if path == libraries.ROUNDING else 1e-5)
        assert all(np.abs(leaf).max() < 100 for leaf in jax.tree.leaves(gradients))


def test_a_frozen_part_leaves_the_other_gradients_as_they_are():
    mask, (frozen, learnt), cells = layer("gru", 5, [7, 3], 5, 4)
    flags = frozen[..., :2] > 0
    assert_paths_match(TUNED, lambda x, cells: recurrence([frozen[..., 2:], x, flags], mask, *cells), learnt, cells)


@pytest.mark.parametrize("path", NATIVE)
def test_a_batch_of_no_tokens_at_all(path):
    mask, x, cells = layer("lstm", 5, [3], 2, 0)
    with paths.using(path):
        values, _, gradients = values_and_gradients(lambda cells: recurrence(x, mask, *cells), cells)
    assert values.shape == (2, 0, 10)
    assert not any(leaf.any() for leaf in jax.tree.leaves(gradients))


@pytest.mark.parametrize("path", EVERY)
@pytest.mark.parametrize("kind", KINDS)
def test_nan_reaches_what_follows_it_and_no_other_example(path, kind):
    mask, (x,), (cell,) = layer(kind, 9, [5], 5, 4, directions=1)
    x[0, 2, 4] = np.nan
    with paths.using(path):
        values, _, (gradient,) = values_and_gradients(lambda cell: recurrence([x], mask, cell), cell)
    assert np.isnan(values[0, 2:]).all()
    assert np.isfinite(values[0, :2]).all() and np.isfinite(values[1:]).all()
    assert all(np.isnan(leaf).all() for leaf in jax.tree.leaves(gradient))


@pytest.mark.parametrize("path", NATIVE)
@pytest.mark.parametrize("kind", KINDS)
def test_an_example_gives_the_same_bits_alone_and_in_a_padded_batch(path, kind):
    mask, (x,), cells = layer(kind, 19, [11], 13, 30)
    mask[7], x[7, 20:] = np.arange(30) < 20, np.nan
    with paths.using(path):
        alone, batched = recurrence([x[7:8, :20]], mask[7:8, :20], *cells), recurrence([x], mask, *cells)
    np.testing.assert_array_equal(batched[7], np.pad(alone[0], ((0, 10), (0, 0))))


@pytest.mark.parametrize("path", EXACT)
def test_tanh_is_exact_to_a_few_units_in_the_last_place(path):
    """A GRU whose update gate is shut gives the tanh of its input."""
    x = np.geomspace(1e-20, 100, 20_000, dtype=np.float32) * np.resize(np.float32([1, -1]), 20_000)
    zero, one = np.zeros((1, 1), np.float32), np.ones((1, 1), np.float32)
    cell = GRU(Gate(zero, zero, zero[0]), Gate(zero, zero, -200 * one[0]), Gate(one, zero, zero[0]), zero[0])
    with paths.using(path):
        values = recurrence([x[:, None, None]], np.ones((len(x), 1), bool), cell)
    np.testing.assert_array_max_ulp(np.ravel(values), np.tanh(x.astype(float)).astype(np.float32), 3)


@pytest.mark.parametrize("path", NATIVE[:1])
def test_vmap_maps_over_the_weights(path):
    mask, x, cells = layer("gru", 5, [3], 5, 4)
    with paths.using(path):
        mapped = jax.vmap(lambda cell: recurrence(x, mask, cell))(jax.tree.map(lambda *w: np.stack(w), *cells))
        np.testing.assert_array_equal(mapped, [recurrence(x, mask, cell) for cell in cells])
