import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rcqa_jax.ops import paths
from rcqa_jax.ops.linear import linear
from rcqa_jax.ops.pooled_convolution import pooled_convolution
from tests.helpers import assert_equal
from tests.ops.checks import NATIVE, Draw, assert_paths_match, batches, seeds, sizes

CPU = [*NATIVE, paths.SCAN]


@settings(max_examples=12)
@given(st.lists(sizes, min_size=1, max_size=3), sizes, batches, sizes, st.booleans(), st.booleans(), seeds)
@example([600, 3], 270, 13, 40, True, True, 0)  # several chunks and blocks
def test_linear_is_a_product_of_the_concatenation(widths, size, batch, time, has_bias, has_mask, seed):
    draw = Draw(seed)
    mask, x = draw.mask(batch, time) if has_mask else None, [draw(batch, time, width) for width in widths]
    frozen = draw(batch, time, 2) > 0

    def plain(x, matrix, bias):
        result = jnp.concatenate([frozen, *x], -1) @ matrix + (bias if has_bias else 0)
        return result * mask[..., None] if has_mask else result

    weights = draw.matrix(2 + sum(widths), size), draw(size) if has_bias else None
    assert_paths_match(CPU, lambda x, *weights: linear([frozen, *x], *weights, mask), x, *weights, definition=plain)


@pytest.mark.parametrize("path", NATIVE)
@pytest.mark.parametrize(("rows", "width", "size"), [(1, 1, 1), (33, 31, 17), (193, 48, 47), (385, 531, 65)])
def test_products_of_small_integers_are_exact_even_in_bfloat16(path, rows, width, size):
    x, matrix, cotangent = (np.round(9 * Draw()(*shape)) for shape in ((rows, width), (width, size), (rows, size)))
    with paths.using(path):
        result, pullback = jax.vjp(lambda x, matrix: linear([x], matrix, None, np.ones(rows, bool)), x, matrix)
    assert_equal((result, *pullback(cotangent)), (x @ matrix, cotangent @ matrix.T, x.T @ cotangent))


@pytest.mark.parametrize("path", CPU)
def test_linear_passes_nan_on_from_real_tokens_only(path):
    x = np.full((2, 3), np.nan, np.float32)
    with paths.using(path):
        result = linear([x], np.zeros((3, 2), np.float32), None, np.array([True, False]))
    np.testing.assert_array_equal(result, [[np.nan, np.nan], [0, 0]])


@settings(max_examples=5)
@given(sizes, st.integers(1, 6), seeds)
@example(45, 5, 0)
def test_pooled_convolution_is_the_largest_response_of_a_convolution(filters, width, seed):
    draw = Draw(seed)
    # No character comes twice in a word, so that no two windows tie.
    spellings = np.tril(draw.random.permuted(np.tile(np.arange(1, 30), (17, 1)), axis=1)[:, :16], k=-1)

    def plain(table, kernel):
        x = table.at[0].set(0)[spellings]
        responses = jax.lax.conv_general_dilated(x, kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))
        return jnp.where(spellings[:, :1] > 0, jnp.where(spellings[..., None] > 0, responses, -1e30).max(axis=1), 0)

    def fast(table, kernel):
        return pooled_convolution(spellings, table.at[0].set(0), kernel)

    assert_paths_match(CPU, fast, draw(30, 4), draw(width, 4, filters), definition=plain)


@pytest.mark.parametrize("path", NATIVE)
def test_pooling_does_not_hide_nan(path):
    table = Draw()(5, 3)
    table[2] = np.nan
    with paths.using(path):
        pooled = pooled_convolution(np.array([[1, 2, 3], [1, 3, 4]]), table, Draw()(1, 3, 9))
    assert np.isnan(pooled).tolist() == [[True] * 9, [False] * 9]
