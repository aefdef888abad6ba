"""Recursive attention against a loop over its equations, in values and in gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rcqa_jax.model.attention.recursive import RecursivePass
from rcqa_jax.model.layer import Text
from rcqa_jax.ops import paths
from tests.helpers import random_like
from tests.ops.checks import NATIVE, Draw, assert_paths_match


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
    layer, lengths = RecursivePass("gru", score, 4, 4 if projection else None, 3, reverse), [(3, 2), (2, 3)]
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

    u, q = Draw()(2, 2, 4, 4)
    params = random_like(jax.eval_shape(layer.init, jax.random.key(0), *texts(u, q)))["params"]
    assert_paths_match([*NATIVE[:1], paths.SCAN], fast, params, u, q, definition=plain)
