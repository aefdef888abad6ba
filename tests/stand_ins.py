"""Tiny ONNX models with the interfaces of a sentence encoder and of a teacher. Each only looks its tokens up."""

import re

import numpy as np
import onnx
import tokenizers
from onnx import TensorProto, helper, numpy_helper

MARKS = ["[UNK]", "[CLS]", "[SEP]"]


def saved(folder, text, tables_of):
    words = [*MARKS, *sorted(set(re.findall(r"\w+|[^\w\s]+", text)))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tables = tables_of(words)
    graph = helper.make_graph(
        [helper.make_node("Gather", [f"{name} table", "input_ids"], [name]) for name in tables],
        "stand-in",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "time"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in tables],
        [numpy_helper.from_array(np.float32(table), f"{name} table") for name, table in tables.items()],
    )
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), folder / "model.onnx"
    )
    return folder


def encoder(folder, text, seed=0):
    return saved(folder, text, lambda words: {"states": np.random.default_rng(seed).standard_normal((len(words), 5))})


def teacher(folder, text, first, last):
    """Whatever the question, it answers from the word `first` to the word `last`, and declines without them."""

    def logits(words, favourite):
        return [12 if word == favourite else 6 if word == "[CLS]" else 0 for word in words]

    return saved(folder, text, lambda words: {"start": logits(words, first), "end": logits(words, last)})
