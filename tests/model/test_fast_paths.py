"""Each tuned routine against the obvious one, in values and in gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcqa_jax.config import ModelConfig
from rcqa_jax.model import additive
from rcqa_jax.model.characters import pooled_convolution
from rcqa_jax.model.layer import Text
from rcqa_jax.model.recursive import RecursivePass
from tests.helpers import assert_close, random_like

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def assert_same_values_and_gradients(fast, plain, *inputs):
    cotangent = random_like(jax.eval_shape(plain, *inputs))

    def both(function):
        value, pullback = jax.vjp(function, *inputs)
        return value, pullback(cotangent)

    assert_close(jax.jit(lambda: both(fast))(), jax.jit(lambda: both(plain))(), 1e-4)


def plain_scores(queries, keys, v):
    return jnp.tanh(queries[:, :, None] + keys[:, None]) @ v


@pytest.mark.parametrize("size", [0, 9, 39, 60, 1e4], ids="offset {}".format)
def test_additive_scores_hold_for_extreme_inputs(size):
    queries, keys = 0.3 * normal(2, 5, 11), 0.3 * normal(2, 7, 11)
    # Large terms that cancel, and large terms that saturate in both directions.
    queries[..., :3] += [size, size, -size]
    keys[..., :3] += [-size, size, -size]
    assert_same_values_and_gradients(additive.additive_scores, plain_scores, queries, keys, normal(11))


def test_blockwise_scores_with_a_partial_last_block(monkeypatch):
    monkeypatch.setattr(additive, "BLOCK_ELEMENTS", 2 * 7 * 4 * 2)
    assert_same_values_and_gradients(
        additive.blockwise_scores, plain_scores, normal(2, 5, 4), normal(2, 7, 4), normal(4)
    )


def test_additive_self_attention_needs_a_fraction_of_its_tensor():
    x, v = jax.ShapeDtypeStruct((64, 400, 128), jnp.float32), jax.ShapeDtypeStruct((128,), jnp.float32)
    gradient = jax.jit(jax.grad(lambda *inputs: (additive.additive_scores(*inputs) ** 2).sum(), (0, 1, 2)))
    assert gradient.lower(x, x, v).compile().memory_analysis().temp_size_in_bytes < 64 * 400 * 400 * 128 * 4 / 5


def test_pooled_convolution():
    spellings = np.tril(RANDOM.integers(1, 30, (16, 16)))

    def plain(table, kernel):
        responses = jax.lax.conv_general_dilated(
            table[spellings], kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC")
        )
        return jnp.where(spellings[..., None] > 0, responses, -jnp.inf).max(axis=1)

    def without_padding(function):
        return lambda table, kernel: function(table.at[0].set(0), kernel)

    fast = without_padding(lambda *weights: pooled_convolution(spellings, *weights))
    assert_same_values_and_gradients(fast, without_padding(plain), jnp.asarray(normal(30, 4)), normal(5, 4, 3))


def python_loop(p, tokens, memory, reverse):
    """A recursive GRU pass over one example."""
    cell, outputs = p["cell"], {}
    h = jnp.zeros(len(cell["state_bias"]))
    for t in sorted(range(len(tokens)), reverse=reverse):
        query, keys = tokens[t] @ p["query"]["kernel"] + h @ p["state_query"], memory @ p["key"]["kernel"]
        scores = jnp.tanh(keys + query) @ p["v"][:, 0] if "v" in p else keys @ query / len(query) ** 0.5
        x = jnp.concatenate([tokens[t], jax.nn.softmax(scores) @ memory])
        x = x @ p["projection"] if "projection" in p else x
        x *= jax.nn.sigmoid(x @ p["gate"])
        r, z = (
            jax.nn.sigmoid(x @ cell[f"{g}_input"] + h @ cell[f"{g}_state"] + cell[f"{g}_bias"])
            for g in ("reset", "update")
        )
        n = jnp.tanh(
            x @ cell["candidate_input"]
            + cell["candidate_bias"]
            + r * (h @ cell["candidate_state"] + cell["state_bias"])
        )
        h = outputs[t] = (1 - z) * n + z * h
    return jnp.stack([outputs[t] for t in range(len(tokens))])


@pytest.mark.parametrize(
    ("score", "projection", "reverse", "self_matching"),
    [("additive", False, False, False), ("additive", True, True, True), ("dot", False, True, False)],
)
def test_recursive_attention_equals_a_python_loop(score, projection, reverse, self_matching):
    config = ModelConfig(hidden_size=2, sequence_layer="gru", attention_score=score, gate_projection=projection)
    layer, lengths = RecursivePass(config, 3, reverse), [(3, 2), (2, 3)]
    context_mask, question_mask = (np.arange(4) < np.array(column)[:, None] for column in zip(*lengths, strict=True))

    def texts(u, q):
        return Text(u, context_mask), Text(u, context_mask) if self_matching else Text(q, question_mask)

    def fast(params, u, q):
        states = layer.apply({"params": params}, *texts(u, q))
        return [states[row, :n] for row, (n, _) in enumerate(lengths)]

    def plain(params, u, q):
        return [
            python_loop(params, u[i, :n], u[i, :n] if self_matching else q[i, :m], reverse)
            for i, (n, m) in enumerate(lengths)
        ]

    u, q = normal(2, 4, 4), normal(2, 4, 4)
    params = random_like(jax.eval_shape(layer.init, jax.random.key(0), *texts(u, q)))["params"]
    assert_same_values_and_gradients(fast, plain, params, u, q)
