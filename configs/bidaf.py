"""BiDAF on words alone: the baseline of "R-Net and Friends", published at 60.65 F1.

python main.py --config=configs/bidaf.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import base_config


def get_config(argument: str = "") -> ConfigDict:
    return base_config(argument)  # The defaults are this model.
