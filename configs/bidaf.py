"""BiDAF on words alone: the baseline of "R-Net and Friends", published at 60.65 F1.

python main.py --config=configs/bidaf.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import base_config


def get_config(argument: str = "") -> ConfigDict:
    config = base_config(argument)  # The defaults are this model, but for two details of the papers' starter code.
    config.model.character_scale = 0.1
    config.model.question_null = True
    return config
