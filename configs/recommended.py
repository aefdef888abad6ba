"""Our recipe for SQuAD: R-Net's gated and self-matching attention, with what is known to help it.

python main.py --config=configs/recommended.py
"""

from ml_collections import ConfigDict

from rcqa_jax.recipes import base_config


def get_config(argument: str = "") -> ConfigDict:
    config = base_config(argument)
    config.data.vectors = "builtin"
    config.data.tokens = "clean"
    config.data.negatives = 0.12
    config.data.casual_questions = 0.15

    config.model.hidden_size = 64
    config.model.dropout = 0.1
    config.model.dropout_per_sequence = True
    config.model.vector_projection = 96
    config.model.characters = "cnn"
    config.model.character_size = 24
    config.model.character_width = 3
    config.model.match_features = True
    config.model.aligned_question = True
    config.model.project_embedding = False
    config.model.highway_layers = 0
    config.model.sequence_layer = "gru"
    config.model.attention = ("gated", "self_matching")
    config.model.attention_score = "dot"
    config.model.attention_size = 64
    config.model.attention_norm = True
    config.model.attention_product = True
    config.model.attention_residual = True
    config.model.gate_projection = True
    config.model.output = "pointer"
    config.model.answerability_head = True
    config.model.answerability_weight = 2.0
    config.model.verifier = True

    config.optimizer.name = "adam"
    config.optimizer.learning_rate = 0.0012
    config.optimizer.schedule = "cosine"
    config.decode.abstain = "fitted"
    config.decode.min_answerable_f1 = 60.0
    if argument != "sample":
        config.optimizer.warmup_steps = 200
        config.train.batch_size = 32
        config.train.epochs = 5
        config.train.buckets = 8
    return config
