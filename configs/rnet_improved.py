"""Hatch's R-Net with the three changes that his section 6 proposes.

python main.py --config=configs/rnet_improved.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("rnet", argument)
    config.model.output_skip = True  # 6.2
    config.optimizer.plateau_patience = 3  # 6.3
    config.model.output = "pointer"  # 6.4
    return config
