"""The one network: it embeds, encodes, attends and points, with the parts that the config names."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from rcqa_jax.batch import Inputs, Tensor, placeholder_inputs
from rcqa_jax.config import ModelConfig
from rcqa_jax.errors import InputError
from rcqa_jax.model.answerability import Answerability
from rcqa_jax.model.assembly import Assembly
from rcqa_jax.model.embedding import same_form
from rcqa_jax.model.layer import Dropout, Text
from rcqa_jax.model.output import LinearOutput, Logits, Spans
from rcqa_jax.model.verifier import Verifier
from rcqa_jax.ops.arrays import Features, Mask, Parts, masked_log_softmax

Params = Any
# Frozen word vectors: a table of any type and one scale for each row.
WordVectors = tuple[Tensor, Tensor]


class Network(nn.Module):
    config: ModelConfig
    alphabet_size: int

    @nn.compact
    def __call__(self, inputs: Inputs, vectors: WordVectors) -> Spans:
        config = self.config
        make = Assembly(config, Dropout(config.dropout, config.dropout_per_sequence, inputs.row, name="dropout"))
        inputs = _with_null_question(inputs) if config.question_null else inputs

        embedded = self._embed(make, inputs, vectors)
        context, question = self._encode(make, embedded)
        stages = self._attend(make, context, question)
        logits, last = self._point(make, stages, context, question)
        return self._spans(make, inputs, logits, last, context, question)

    def _embed(self, make: Assembly, inputs: Inputs, vectors: WordVectors) -> list[tuple[Parts, Mask]]:
        table, scales = (jnp.asarray(part)[inputs.words.vector] for part in vectors)
        word_vectors = (table * scales[:, None]).astype(self.config.dtype)
        return make.embedding(self.alphabet_size, "embedding")(inputs, word_vectors)

    def _encode(self, make: Assembly, embedded: list[tuple[Parts, Mask]]) -> list[Text]:
        encoder = make.encoder("encoder", self.config.encoder_layers)
        return [Text(encoder(parts, mask), mask) for parts, mask in embedded]

    def _attend(self, make: Assembly, context: Text, question: Text) -> list[Features]:
        """Each block's output. The last has that of the parallel series beside it."""

        def series(kinds: Sequence[str], prefix: str) -> list[Features]:
            stages = [context.features]
            for kind in kinds:
                output = make.block(kind, prefix)(Text(stages[-1], context.mask), question)
                stages.append(checked_features(output, context.mask, kind).astype(self.config.dtype))
            return stages[1:]

        *earlier, last = series(self.config.attention, "")
        return [*earlier, jnp.concatenate([last, *series(self.config.parallel_attention, "parallel_")[-1:]], axis=-1)]

    def _point(
        self, make: Assembly, stages: list[Features], context: Text, question: Text
    ) -> tuple[tuple[Logits, Logits], Text]:
        """The logits of the start and the end, and the last features that they read."""
        config, mask = self.config, context.mask
        skip = [context.features] if config.output_skip else []
        if config.output == "pointer":
            pointed = Text(jnp.concatenate([stages[-1], *skip], axis=-1), mask)
            return make.pointer("output")(pointed, question), Text(stages[-1], mask)
        if config.output == "bidaf":
            stages = [*stages, make.encoder("modeling", config.modeling_layers)(stages[-1:], mask)]
        return LinearOutput(make.encoder, name="output")([stages[-2], *skip], stages[-1], mask), Text(stages[-1], mask)

    def _spans(
        self, make: Assembly, inputs: Inputs, logits: tuple[Logits, Logits], last: Text, context: Text, question: Text
    ) -> Spans:
        if not self.config.answerability_head:
            return Spans(*(masked_log_softmax(each, context.mask) for each in logits))
        verify = None
        if self.config.verifier:
            same_lemma = same_form(inputs.words.lemma, inputs.question, inputs.context)
            verify = functools.partial(Verifier(make.encoder, name="verifier"), context, question, same_lemma)
        head = Answerability(make.width, self.config.relevance_head, name="answerability")
        return head(*logits, last, question, verify)


def checked_features(output: Any, mask: Mask, block: str) -> Features:
    shape = getattr(output, "shape", ())
    if len(shape) != 3 or shape[:2] != mask.shape:
        found = f"the shape {shape}" if shape else f"a {type(output).__name__}"
        raise InputError(f"{block} must return one array of the shape {(*mask.shape, 'any')}, and gave {found}")
    return output


@functools.partial(jax.jit, static_argnums=(0, 2))
def initial_params(network: Network, key: Array, vector_size: int) -> Params:
    float_network = network.clone(config=dataclasses.replace(network.config, dtype="float32"))
    inputs = placeholder_inputs(network.config.encoder_size or 0)
    variables = float_network.init(key, inputs, (jnp.zeros((1, vector_size)), jnp.ones(1)))
    if others := sorted(set(variables) - {"params"}):
        raise InputError(f"a block may have weights but no other state, and one has {others[0]}")
    return variables["params"]


def check_params(network: Network, params: Params, vector_size: int) -> None:
    """Outside blocks may have been edited since their weights were stored."""
    if network.config.outside_blocks:
        needed = jax.eval_shape(lambda: initial_params(network, jax.random.key(0), vector_size))
        if jax.tree.map(jnp.shape, needed) != jax.tree.map(jnp.shape, params):
            blocks = " or ".join(network.config.outside_blocks)
            raise InputError(f"the stored weights do not fit {blocks} as it is now; put back the code that was trained")


def forward(
    network: Network, params: Params, vectors: WordVectors, inputs: Inputs, dropout_key: Array | None = None
) -> Spans:
    """Runs the network in its compute type. A key switches dropout on."""
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    return cast(Spans, network.apply(_variables(network, params), inputs, vectors, rngs=rngs))


def attention_maps(network: Network, params: Params, vectors: WordVectors, inputs: Inputs) -> dict[str, Array]:
    """Each block's attention, [batch, context, memory]. It is the mean of its directions or its heads."""
    _, state = network.apply(_variables(network, params), inputs, vectors, mutable="intermediates")
    maps = {}
    for block, sown in state.get("intermediates", {}).items():
        found = [x for path, x in jax.tree.leaves_with_path(sown) if jax.tree_util.DictKey("attention") in path[-2:]]
        if found := [x.reshape(len(x), -1, *x.shape[-2:]) for x in found if x.ndim > 2]:
            maps[block] = jnp.concatenate([x for x in found if x.shape[2:] == found[0].shape[2:]], axis=1).mean(axis=1)
    return maps


def _with_null_question(inputs: Inputs) -> Inputs:
    def after_null(context: Tensor, question: Tensor) -> Array:
        return jnp.concatenate([context[:, :1], question], axis=1)

    return inputs._replace(
        question=after_null(inputs.context, inputs.question),
        question_length=None if inputs.question_length is None else inputs.question_length + 1,
        features=inputs.features and (inputs.features[0], after_null(*inputs.features)),
    )


def _variables(network: Network, params: Params) -> dict[str, Params]:
    return {"params": jax.tree.map(lambda weight: jnp.asarray(weight, network.config.dtype), params)}
