"""Hatch's baseline with a QANet-style block in place of each RNN, where his section 7 points.

python main.py --config=configs/qanet.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("bidaf_char", argument)
    config.model.sequence_layer = "qanet"
    config.model.dropout = 0.1
    config.optimizer.name = "adam"
    config.optimizer.learning_rate = 0.001
    config.optimizer.warmup_steps = 10 if argument == "sample" else 200
    return config
