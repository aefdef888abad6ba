import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rcqa_jax.ops import additive, paths
from rcqa_jax.ops.attention import Memory, attention
from rcqa_jax.ops.recursive_attention import Recursion, recursive_attention
from tests.ops.checks import NATIVE, Draw, assert_paths_match, batches, seeds, sizes, values_and_gradients

CPU = [*NATIVE, paths.SCAN]


def plain_scores(queries, keys, v):
    return jnp.tanh(queries[:, :, None] + keys[:, None]) @ v


def equations(queries, mask, memory):
    keys, real = memory.keys, mask[..., None] & memory.mask[:, None]
    scores = queries @ keys.mT / keys.shape[-1] ** 0.5 if memory.v is None else plain_scores(queries, keys, memory.v)
    weights = jax.nn.softmax(jnp.where(real, scores, -1e30)) * real
    return weights @ memory.values, jax.lax.stop_gradient(weights)


def draw_memory(draw, batch, length, size, dim, is_additive):
    """Its rows are in another order than the queries', so that an empty one meets real queries."""
    mask = draw.mask(batch, length)[::-1]
    return mask, (
        draw(batch, length, size),
        draw(batch, length, dim),
        draw.matrix(size, 1)[:, 0] if is_additive else None,
    )


def check(queries, mask, memory_mask, memory, tolerance=2e-5):
    def on(function):
        return lambda queries, memory: function(queries, mask, Memory(memory_mask, *memory))

    assert_paths_match(CPU, on(attention), queries, memory, definition=on(equations), tolerance=tolerance)


@settings(max_examples=8)
@given(st.booleans(), batches, sizes, sizes, sizes, sizes, seeds)
@example(True, 1, 1, 1, 1, 1, 0)
@example(True, 1, 200, 270, 9, 5, 0)  # products in several chunks and blocks
@example(False, 1, 200, 270, 9, 5, 0)
def test_every_path_gives_the_equations_values_and_gradients(is_additive, batch, time, length, size, dim, seed):
    draw = Draw(seed)
    check(draw(batch, time, size), draw.mask(batch, time), *draw_memory(draw, batch, length, size, dim, is_additive))


@pytest.mark.parametrize("offset", [9, 38, 60, 1e4, 1e30])
def test_additive_scores_hold_for_huge_inputs(offset):
    draw = Draw()
    memory_mask, (keys, values, v) = draw_memory(draw, 5, 7, 11, 3, True)
    queries, keys = 0.3 * draw(5, 5, 11), 0.3 * keys
    # Large terms that cancel, and large terms that saturate in both directions.
    queries[..., :3] += [offset, offset, -offset]
    keys[..., :3] += [-offset, offset, -offset]
    check(queries, draw.mask(5, 5), memory_mask, (keys, values, v), tolerance=1e-4)


def test_huge_dot_products_choose_one_key():
    draw = Draw()
    check(1e4 * draw(5, 5, 11), draw.mask(5, 5), *draw_memory(draw, 5, 7, 11, 3, False))


@pytest.mark.parametrize("path", CPU)
@pytest.mark.parametrize("is_additive", [True, False])
@pytest.mark.parametrize("where", range(3), ids=["query", "key", "value"])
def test_nan_passes_through(path, is_additive, where):
    draw, real = Draw(), np.ones((2, 5), bool)
    *arrays, v = draw(2, 5, 9), *draw_memory(draw, 2, 5, 9, 1, is_additive)[1]
    arrays[where][0, 3, -1] = np.nan
    with paths.using(path):
        pooled, _, (gradient,) = values_and_gradients(
            lambda queries: attention(queries, real, Memory(real, *arrays[1:], v))[0], arrays[0]
        )
    assert np.isnan(pooled[0, 3]).all() and np.isnan(gradient[0, 3]).all()
    assert np.isfinite(pooled[1]).all()


@pytest.mark.parametrize("path", NATIVE)
def test_an_example_gives_the_same_bits_alone_and_in_a_padded_batch(path):
    draw = Draw()
    x, v, mask = draw(2, 30, 19), draw(19), np.arange(30) < np.array([[21], [30]])
    x[0, 21:], x[1] = np.nan, 100 * x[1]
    with paths.using(path):
        alone, batched = (attention(y, m, Memory(m, y, y, v))[0] for y, m in [(x[:1, :21], mask[:1, :21]), (x, mask)])
    np.testing.assert_array_equal(batched[0], np.pad(alone[0], ((0, 9), (0, 0))))


def test_blockwise_scores_with_a_partial_last_block(monkeypatch):
    monkeypatch.setattr(additive, "BLOCK_ELEMENTS", 2 * 7 * 4 * 2)
    draw = Draw()
    inputs = draw(2, 5, 4), draw(2, 7, 4), draw(4)
    assert_paths_match([paths.SCAN], additive.blockwise_scores, *inputs, definition=plain_scores)


def test_additive_self_attention_needs_a_fraction_of_its_tensor():
    x, v = jax.ShapeDtypeStruct((64, 400, 128), jnp.float32), jax.ShapeDtypeStruct((128,), jnp.float32)
    gradient = jax.jit(jax.grad(lambda *inputs: (additive.additive_scores(*inputs) ** 2).sum(), (0, 1, 2)))
    assert gradient.lower(x, x, v).compile().memory_analysis().temp_size_in_bytes < 64 * 400 * 400 * 128 * 4 / 5


def draw_recursion(draw, kind, projects, batch, time, size, dim, token_size, hidden):
    width = token_size if projects else token_size + dim
    return Recursion(
        queries=draw(batch, time, size),
        tokens=draw(batch, time, token_size),
        token_gates=None if projects else draw(batch, time, width),
        projection=draw.matrix(dim, width) if projects else None,
        gate=draw.matrix(width if projects else dim, width),
        cell=draw.cell(kind, width, hidden),
        state_query=draw.matrix(hidden, size),
    )


@settings(max_examples=6)
@given(
    st.sampled_from(["gru", "lstm"]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    batches,
    st.integers(1, 5),
    st.tuples(*[sizes] * 5),
    seeds,
)
@example("gru", True, False, False, 1, 1, (1, 1, 1, 1, 1), 0)
@example("lstm", True, True, True, 13, 40, (9, 17, 5, 7, 9), 0)  # several chunks of steps
@example("gru", False, False, True, 410, 2, (3, 2, 5, 3, 4), 0)  # a step in several parts
def test_native_recursive_attention_equals_its_scan(kind, is_additive, projects, reverse, batch, time, widths, seed):
    draw, (length, size, dim, *more) = Draw(seed), widths
    mask, (memory_mask, memory) = draw.mask(batch, time), draw_memory(draw, batch, length, size, dim, is_additive)
    net = draw_recursion(draw, kind, projects, batch, time, size, dim, *more)
    assert_paths_match(
        NATIVE, lambda net, memory: recursive_attention(net, mask, Memory(memory_mask, *memory), reverse), net, memory
    )


@pytest.mark.parametrize("path", NATIVE)
def test_recursive_attention_takes_huge_queries_and_passes_nan_on(path):
    draw, real = Draw(), np.ones((2, 4), bool)
    net, memory = draw_recursion(draw, "gru", False, 2, 4, 9, 5, 3, 7), draw_memory(draw, 2, 4, 9, 5, True)[1]
    net.queries[:, 1, :4] *= 1e4

    def run(net, memory):
        return recursive_attention(net, real, Memory(real, *memory), False)[0]

    assert_paths_match([path], run, net, memory)
    net.queries[0, 2, 0] = np.nan
    with paths.using(path):
        assert np.isnan(run(net, memory)).all(axis=-1).tolist() == [[False, False, True, True], [False] * 4]
