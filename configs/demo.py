"""What `make demo` trains: R-Net on the bundled sample, with the aids that let it learn from 320 questions in a minute.

python main.py --config=configs/demo.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import named_config


def get_config(argument: str = "") -> ConfigDict:
    config = named_config("rnet", argument or "sample")
    config.model.hidden_size = 32
    config.model.encoder_layers = 1
    config.model.project_embedding = True
    config.model.match_features = True
    config.optimizer.name = "adam"
    config.optimizer.learning_rate = 0.004
    config.train.epochs = 14
    config.train.eval_every = 40
    return config
