import dataclasses
import json

import pytest

from rcqa_jax import InputError
from rcqa_jax.config import Config, settings
from rcqa_jax.config.recipes import load_config
from rcqa_jax.training.optimizer import make_schedule


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("bidaf", (100, 0.5, 0.9, "none")),
        ("bidaf_char", (64, 0.3, 0.95, "cnn")),
        ("rnet", (64, 0.3, 0.95, "cnn")),
        ("rnet_original", (75, 1, 0.95, "gru")),
        ("friends", (100, 0.5, 0.9, "cnn")),
    ],
)
def test_the_papers_configs_have_the_papers_values(spec, expected):
    config = load_config(spec)
    rate = make_schedule(config.optimizer, horizon=1)(0)
    assert (config.model.hidden_size, rate, config.optimizer.rho, config.model.characters) == expected
    assert (config.data.train, config.data.vectors) == ("tfds:squad/v2.0", "glove.840B.300d")
    assert (config.train.batch_size, config.train.epochs, config.model.dropout) == (64, 30, 0.2)


def test_a_row_combines_with_sample_in_either_order():
    config = load_config("friends:char,sample")
    assert config == load_config("friends:sample,char")
    assert (config.model.characters, config.model.match_features, config.data.train) == ("cnn", False, "sample")
    assert load_config("friends") == load_config("friends:tuned")


def test_command_line_text_becomes_typed_values():
    overrides = {
        "train.max_steps": "12",
        "model.output_skip": "False",
        "model.attention": "('bidaf', 'gated')",
        "model.sequence_layer": "LSTM",
        "optimizer.learning_rate": "None",
        "model.dropout": "0",
    }
    values = settings.flatten(load_config("rnet", overrides))
    assert [values[key] for key in overrides] == [12, False, ("bidaf", "gated"), "lstm", None, 0.0]


def test_a_config_survives_being_stored():
    options = {"heads": "4", "sizes": "[1, 2.5]", "kind": "wide", "bias": "false"}
    overrides = {f"model.attention_options.{name}": value for name, value in options.items()}
    config = load_config("friends:recursive", {"model.parallel_attention": "a.b:C", **overrides})
    assert config.model.attention_options == {"heads": 4, "sizes": (1, 2.5), "kind": "wide", "bias": False}
    stored = settings.build(Config, settings.flatten(json.loads(json.dumps(dataclasses.asdict(config)))))
    assert {stored} == {config}


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("rnet", {"train.batchsize": 3}, "did you mean train.batch_size"),
        ("rnet", {"learning_rate": 3}, "did you mean optimizer.learning_rate"),
        ("rnet", {"train.batch_size": "0"}, "train.batch_size must be at least 1"),
        ("rnet", {"train.batch_size": 1.5}, "must be a whole number"),
        ("rnet", {"model.dropout": 1}, "model.dropout must be at least 0 and below 1"),
        ("rnet", {"optimizer.learning_rate": "inf"}, "must be a number"),
        ("rnet", {"optimizer.schedule": "linear"}, "one of constant, exponential, cosine"),
        ("rnet", {"optimizer.name": "adam"}, "suits AdaDelta"),
        ("rnet", {"model.attention": "gated,magic"}, "no block 'magic'; choose from bidaf, gated, self_matching"),
        ("rnet", {"model.attention": "gated,mine.py:"}, "or give module:Class"),
        ("rnet", {"model.attention_options.heads": 2}, "model.attention names none"),
        ("rnet", {"model.attention_options": "heads=2"}, "give each as model.attention_options.NAME=VALUE"),
        ("rnet", {"model.attention": "gated"}, "model.output=hatch reads the last two blocks"),
        ("bidaf", {"model.attention": ""}, "model.attention is empty"),
        ("bidaf", {"model.attention": "bidaf,bidaf"}, "repeats a block"),
        ("bidaf", {"model.attention": "self_matching"}, "never reads the question"),
        ("bidaf", {"model.recursive_gated": True}, "model.recursive_gated needs gated"),
        ("rnet", {"model.verifier": True}, "model.verifier needs model.answerability_head"),
        ("rnet", {"model.attention_norm": True}, "needs a dot product"),
        ("rnet_original", {"model.attention_norm": True}, "not available with model.recursive_gated"),
        ("rnet_original", {"model.attention_product": True}, "not available with model.recursive_gated"),
        ("friends:series", {"model.attention_residual": True}, "bidaf gives 8H"),
        ("rnet_original", {"model.sequence_layer": "qanet"}, "needs a recurrent state"),
        ("qanet", {"model.qanet_heads": 5}, "model.qanet_heads=5 must divide"),
        ("rnet", {"decode.window_stride": 401}, "would skip text"),
        ("rnet:smaple", {}, "no argument 'smaple'"),
        ("friends:best", {}, "there is no row 'best'"),
        ("missing.py", {}, "there is no config missing.py"),
    ],
)
def test_a_mistake_is_refused_by_name(spec, overrides, message):
    with pytest.raises(InputError, match=message):
        load_config(spec, overrides)


def test_a_typo_in_a_users_config_file_names_the_file_and_the_key(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "from rcqa_jax.recipes import named_config\n"
        "def get_config():\n    config = named_config('rnet')\n    config.model.hiden_size = 3\n    return config\n"
    )
    with pytest.raises(InputError, match=r"(?s)mine\.py.*hiden_size"):
        load_config(str(path))
