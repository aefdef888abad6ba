"""R-Net as Wang et al. (2017) describe it: mutually recursive gated attention and a pointer network.

python main.py --config=configs/rnet_original.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("bidaf", argument)
    config.model.hidden_size = 75
    config.model.characters = "gru"
    config.model.project_embedding = False
    config.model.highway_layers = 0
    config.model.sequence_layer = "gru"
    config.model.encoder_layers = 3
    config.model.attention = ("gated", "self_matching")
    config.model.attention_size = 75
    config.model.recursive_gated = True
    config.model.output = "pointer"
    config.optimizer.learning_rate = 1.0
    config.optimizer.rho = 0.95
    return config
