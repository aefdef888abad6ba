import functools

import jax
import numpy as np
import optax
import pytest

from rcqa_jax.batch import Targets
from rcqa_jax.config import ModelConfig
from rcqa_jax.config.recipes import load_config
from rcqa_jax.datasets.plan import FILLER
from rcqa_jax.model.network import Network, forward, initial_params
from rcqa_jax.model.output import Spans
from rcqa_jax.training.losses import example_losses
from tests.helpers import Toy, assert_close, random_like
from tests.model import reference

SMALL = {"model.hidden_size": 4, "model.character_size": 4, "model.attention_size": 6}
# Between them, these use every part.
SYSTEMS = [
    ("rnet", {"model.output_skip": True}),
    ("rnet_original", {}),
    ("rnet_improved", {"model.answerability_head": True, "model.attention_score": "dot"}),
    ("qanet", {"model.highway_layers": 1}),
    ("friends", {}),
    ("recommended", {"model.vector_projection": 5}),
    ("friends:recursive", {"model.characters": "lstm"}),
]


@pytest.fixture(scope="module")
def toy():
    return Toy()


def build(toy, spec, overrides):
    network = Network(load_config(spec, SMALL | overrides).model, toy.vocabulary.alphabet_size)
    return network, jax.eval_shape(lambda: initial_params(network, jax.random.key(0), 6))


@pytest.mark.parametrize(("spec", "overrides"), SYSTEMS, ids=[spec for spec, _ in SYSTEMS])
def test_a_padded_batch_gives_what_the_equations_give_for_each_example_alone(toy, spec, overrides):
    network, shapes = build(toy, spec, overrides)
    params, corpus, rows = random_like(shapes), toy.corpus, [5, 0, 3]
    spans = jax.device_get(
        jax.jit(functools.partial(forward, network))(params, toy.vectors, toy.inputs([*rows, FILLER]))
    )
    assert np.isfinite(spans[:2]).all()
    for slot, row in enumerate(rows):
        texts = corpus.context_of[row], corpus.question_of[row]
        context, question = ([corpus.words[token] for token in corpus.tokens[corpus.extent(text)]] for text in texts)
        expected = reference.network(network.config, params, toy.vocabulary, context, question)
        actual, length = np.exp(spans.start[slot, :, None] + spans.end[slot]), len(expected)
        np.testing.assert_allclose(actual[1:length, 1:length], expected[1:, 1:], rtol=1e-3)
        np.testing.assert_allclose(actual[0, 0], expected[0, 0], rtol=1e-3)
        assert not actual[length:].any()


def test_an_example_alone_padded_and_batched_gives_one_answer_even_under_dropout(toy):
    network, shapes = build(toy, "rnet", {"model.encoder_layers": 1})
    apply = functools.partial(jax.jit(forward, static_argnums=0), network, random_like(shapes), toy.vectors)
    length = toy.rows.context_length[1] + 1
    alone = apply(toy.inputs([1], (length, toy.rows.question_length[1], 40)), jax.random.key(3))
    batched = apply(toy.inputs([4, 1, FILLER], (48, 12, 96)), jax.random.key(3))
    assert_close([ends[1, :length] for ends in batched[:2]], [ends[0] for ends in alone[:2]])
    assert not np.allclose(apply(toy.inputs([4, 1, FILLER], (48, 12, 96)), jax.random.key(4)).start, batched.start)


@pytest.mark.parametrize("spec", ["rnet", "bidaf_char", "bidaf"])
def test_overfits_a_few_examples(toy, spec):
    network, shapes = build(toy, spec, {"model.hidden_size": 8})
    batch, optimizer = toy.batch(np.arange(6)), optax.chain(optax.clip_by_global_norm(1), optax.adam(0.02))

    def loss(params):
        spans = forward(network, params, toy.vectors, batch.inputs)
        return sum(example_losses(network.config, spans, batch.targets).values()).mean(), spans

    @jax.jit
    def step(params, state):
        gradient, spans = jax.grad(loss, has_aux=True)(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state, spans

    params = random_like(shapes, scale=0.25)
    state = jax.jit(optimizer.init)(params)
    for _ in range(400):
        params, state, spans = step(params, state)
        if (batch.targets.span == np.argmax(spans[:2], axis=-1).T).all():
            return
    pytest.fail(f"it still answers {np.argmax(spans[:2], axis=-1).T.tolist()}")


def test_bfloat16_is_close_to_float32_and_keeps_float32_weights_and_outputs(toy):
    outputs = {}
    for dtype in ("float32", "bfloat16"):
        network, shapes = build(toy, "rnet", {"model.dtype": dtype})
        assert {leaf.dtype.name for leaf in jax.tree.leaves(shapes)} == {"float32"}
        outputs[dtype] = jax.jit(functools.partial(forward, network))(
            random_like(shapes), toy.vectors, toy.inputs([0, 3])
        )
    assert outputs["bfloat16"].start.dtype == np.float32
    assert 0 < np.abs(outputs["bfloat16"].start - outputs["float32"].start).max() < 0.1


def test_the_answerability_weight_scales_only_the_heads_part_of_the_loss():
    ends = np.log(np.sqrt([[0.2, 0.8, 0.8]] * 2) * [1, 0.75, 0.25])
    config = ModelConfig(answerability_head=True, answerability_weight=3)
    losses = example_losses(config, Spans(ends, ends), Targets(np.array([[0, 0], [1, 2]]), np.ones(2)))
    expected = {"start_loss": [1, 0.75], "end_loss": [1, 0.25], "answerability_loss": [0.2**3, 0.8**3]}
    assert_close(losses, {name: -np.log(likelihoods) for name, likelihoods in expected.items()})


def test_rnet_has_the_sizes_of_hatchs_paper():
    params = jax.eval_shape(lambda: initial_params(Network(load_config("rnet").model, 50), jax.random.key(0), 300))
    gated = params["gated"]["matching"]
    assert params["encoder"]["layer_0"]["forward"]["reset_input"].shape == (345, 64)
    assert set(params["encoder"]) == {"layer_0", "layer_1"}
    assert gated["projection"]["kernel"].shape == (256, 128)
    assert set(gated["encoder"]["layer_0"]) == {"forward"}
    assert gated["encoder"]["layer_0"]["forward"]["reset_state"].shape == (128, 128)
