"""BiDAF with a character CNN: Hatch's baseline, published at 59.90 F1.

python main.py --config=configs/bidaf_char.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("bidaf", argument)
    config.model.hidden_size = 64
    config.model.characters = "cnn"
    config.model.character_size = 45
    config.optimizer.learning_rate = 0.3
    config.optimizer.rho = 0.95
    return config
