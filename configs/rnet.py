"""Hatch's R-Net (sections 4 and 5.3), published at 60.04 F1.

python main.py --config=configs/rnet.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("bidaf_char", argument)  # He trains both with the same sizes and optimiser.
    config.model.project_embedding = False
    config.model.highway_layers = 0
    config.model.sequence_layer = "gru"
    config.model.encoder_layers = 2
    config.model.attention = ("gated", "self_matching")
    config.model.gate_projection = True
    config.model.gated_one_way = True
    config.model.output = "hatch"
    return config
