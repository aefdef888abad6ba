"""Each layer, on a batch whose padding holds noise, against its equations on each example alone."""

import functools

import jax
import numpy as np
import pytest

from rcqa_jax.config import ModelConfig
from rcqa_jax.model.assembly import Assembly
from rcqa_jax.model.characters import Characters
from rcqa_jax.model.embedding import Highway
from rcqa_jax.model.layer import Dropout, Text
from rcqa_jax.model.output import LinearOutput, Pointer
from tests.helpers import assert_close, random_like
from tests.model import reference

Config = functools.partial(ModelConfig, hidden_size=3, character_size=4, qanet_heads=2)
OFF = Dropout(0.0, False, np.arange(3))


def text(lengths, seed):
    features = np.random.default_rng(seed).standard_normal((3, max(lengths) + 1, 6)).astype(np.float32)
    return Text(features, np.arange(max(lengths) + 1) < np.array(lengths)[:, None])


CONTEXT, QUESTION = text([9, 1, 5], seed=1), text([2, 4, 1], seed=2)


def run(module, *inputs):
    variables = random_like(jax.eval_shape(module.init, jax.random.key(0), *inputs))
    return variables["params"], jax.device_get(jax.jit(module.apply)(variables, *inputs))


def check_each_example(output, equations):
    for row, (context_mask, question_mask) in enumerate(zip(CONTEXT.mask, QUESTION.mask, strict=True)):
        expected = equations(CONTEXT.features[row, context_mask], QUESTION.features[row, question_mask])
        assert_close(output[row, context_mask], expected)


@pytest.mark.parametrize(("kind", "one_way"), [("gru", False), ("gru", True), ("lstm", False), ("qanet", False)])
def test_encoder(kind, one_way):
    config, parts = Config(sequence_layer=kind), [CONTEXT.features[..., :2], CONTEXT.features[..., 2:]]
    params, output = run(Assembly(config, OFF).encoder(layers=2, one_way=one_way), parts, CONTEXT.mask)
    check_each_example(output, lambda u, q: reference.encoder(config, params, u))


@pytest.mark.parametrize(("kind", "width"), [("cnn", 5), ("cnn", 2), ("cnn", 1), ("lstm", 5), ("gru", 5)])
def test_characters_of_words_of_every_length(kind, width):
    config = Config(characters=kind, character_width=width)
    spellings = np.tril(np.random.default_rng(0).integers(1, 9, (17, 16)), k=-1)
    params, output = run(Characters(kind, 9, config.character_size, width, 1.0), spellings)
    assert_close(output, np.array([reference.characters(config, params, spelling) for spelling in spellings]))


def test_highway():
    params, output = run(Highway(), CONTEXT.features)
    assert_close(output, reference.highway(params, CONTEXT.features))


def test_bidaf_attention():
    params, output = run(Assembly(Config(), OFF).block("bidaf"), CONTEXT, QUESTION)
    check_each_example(output, functools.partial(reference.bidaf, params))


@pytest.mark.parametrize("recursive", [False, True])
@pytest.mark.parametrize(
    ("settings", "one_way"),
    [
        ({"sequence_layer": "gru", "gate_projection": True}, True),
        ({"sequence_layer": "gru", "attention_size": 11}, False),
        ({"sequence_layer": "lstm", "attention_score": "dot"}, False),
    ],
)
def test_gated_attention(settings, one_way, recursive):
    config = Config(**settings)
    params, output = run(Assembly(config, OFF).matching(recursive, one_way), CONTEXT, QUESTION)
    check_each_example(output, functools.partial(reference.matching, config, params))


@pytest.mark.parametrize("recursive", [False, True])
def test_self_matching(recursive):
    params, output = run(Assembly(Config(), OFF).matching(recursive, False), CONTEXT, CONTEXT)
    check_each_example(output, lambda u, q: reference.matching(Config(), params, u, u))


def test_normalised_attention():
    config = Config(attention_score="dot", attention_norm=True)
    params, output = run(Assembly(config, OFF).matching(False, False), CONTEXT, QUESTION)
    assert {"query_norm", "key_norm"} <= set(params)
    check_each_example(output, functools.partial(reference.matching, config, params))


def test_linear_output():
    params, output = run(LinearOutput(Assembly(Config(), OFF).encoder), [CONTEXT.features**2], *CONTEXT)
    check_each_example(
        np.stack(output, -1), lambda u, q: np.stack(reference.linear_output(Config(), params, [u**2], u), -1)
    )


def test_pointer():
    params, output = run(Pointer(6), CONTEXT, QUESTION)
    check_each_example(np.stack(output, -1), lambda u, q: np.stack(reference.pointer(params, u, q), -1))


def dropped(rows, length, per_sequence=False, seed=0):
    ones = np.ones((len(rows), length, 64), np.float32)
    return np.asarray(
        Dropout(0.2, per_sequence, np.array(rows)).apply({}, ones, rngs={"dropout": jax.random.key(seed)})
    )


def test_dropout_keeps_its_share_and_the_mean():
    output = dropped(range(64), 50)
    assert set(np.unique(output)) == {0, 1.25}
    assert (output == 0).mean() == pytest.approx(0.2, abs=0.004)


def test_dropout_masks_are_uncorrelated_across_examples_tokens_features_and_keys():
    output = dropped(range(64), 50)
    for other in (*(np.roll(output, 1, axis) for axis in range(3)), dropped(range(64), 50, seed=1)):
        assert abs(np.corrcoef(output.ravel(), other.ravel())[0, 1]) < 0.01


def test_dropout_belongs_to_the_example_and_not_to_its_batch():
    np.testing.assert_array_equal(dropped([7], 5)[0], dropped([3, 7], 9)[1, :5])


def test_dropout_per_sequence_has_one_mask_for_all_tokens():
    output = dropped([0, 1], 5, per_sequence=True)
    assert (output == output[:, :1]).all()
    assert (output[0] != output[1]).any()
