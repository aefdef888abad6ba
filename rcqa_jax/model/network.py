"""The one network: embedding, encoder, attention blocks and output, composed from the config."""

import dataclasses
import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rcqa_jax.batch import WORD_CHARACTERS, Batch, Tensor, Words
from rcqa_jax.config import ModelConfig
from rcqa_jax.model.embedding import Embedding, same_form
from rcqa_jax.model.encoder import Encoder
from rcqa_jax.model.layer import Dropout, Text
from rcqa_jax.model.output import Answerability, LinearOutput, Logits, Pointer
from rcqa_jax.model.verifier import Verifier
from rcqa_jax.ops.arrays import MASKED, Features, masked_log_softmax

Params = Any
# Frozen word vectors: a table of any type and one scale for each row.
WordVectors = tuple[Tensor, Tensor]


class Spans(NamedTuple):
    """The span (i, j) has the log-probability start[i] + end[j], and the span (0, 0) means "no answer"."""

    start: Logits
    end: Logits


class Network(nn.Module):
    config: ModelConfig
    alphabet_size: int

    @nn.compact
    def __call__(self, batch: Batch, vectors: WordVectors) -> Spans:
        config = self.config
        if config.question_null:
            with_null = jnp.concatenate([batch.context[:, :1], batch.question], axis=1)
            batch = batch._replace(question=with_null, question_length=batch.question_length + 1)
        dropout = Dropout(config.dropout, config.dropout_per_sequence, batch.row, name="dropout")
        table, scales = (jnp.asarray(part)[batch.words.vector] for part in vectors)
        word_vectors = (table * scales[:, None]).astype(config.dtype)

        embedded = Embedding(config, dropout, self.alphabet_size, name="embedding")(batch, word_vectors)
        encoder = Encoder(config, dropout, config.encoder_layers, name="encoder")
        context, question = (Text(encoder(parts, mask), mask) for parts, mask in embedded)
        mask = context.mask

        stages = self._series(config.attention, "", dropout, context, question)
        last = stages[-1]
        if config.parallel_attention:
            branch = self._series(config.parallel_attention, "parallel_", dropout, context, question)
            last = jnp.concatenate([last, branch[-1]], axis=-1)

        skip = [context.features] if config.output_skip else []
        if config.output == "bidaf":
            attended, last = last, Encoder(config, dropout, config.modeling_layers, name="modeling")([last], mask)
            start, end = LinearOutput(config, dropout, name="output")([attended, *skip], last, mask)
        elif config.output == "hatch":
            start, end = LinearOutput(config, dropout, name="output")([stages[-2], *skip], last, mask)
        else:
            start, end = Pointer(config, dropout, name="output")(
                Text(jnp.concatenate([last, *skip], -1), mask), question
            )

        if not config.answerability_head:
            return Spans(masked_log_softmax(start, mask), masked_log_softmax(end, mask))
        is_null = jnp.arange(mask.shape[1]) == 0
        logits = jnp.where(mask & ~is_null, jnp.stack([start, end]).astype(jnp.float32), MASKED)
        start, end = nn.log_softmax(logits)
        # Pooling must not see padding even where a context is empty and so has no token to point at.
        pointers = jnp.exp(jnp.stack([start, end])) * (mask & ~is_null)
        head = functools.partial(Answerability(config, dropout, name="answerability"), Text(last, mask), question)
        if config.verifier:
            same_lemma = same_form(batch.words.lemma, batch.question, batch.context)
            checked = Verifier(config, dropout, name="verifier")(context, question, same_lemma, pointers.mean(axis=0))
            # Set against the spans' own logits, an unanswerable question teaches that its likeliest span is wrong.
            strength = jnp.where(mask[:, 1], nn.logsumexp(logits, axis=-1).mean(axis=0), 0)
            no_answer = (head(*pointers, checked) - strength)[:, None]
        else:
            no_answer = head(*pointers)[:, None]
        # Half of the head's log-probability goes to each end, so that these spans read like any other model's.
        absent, present = nn.log_sigmoid(no_answer) / 2, nn.log_sigmoid(-no_answer) / 2
        return Spans(jnp.where(is_null, absent, start + present), jnp.where(is_null, absent, end + present))

    def _series(
        self, names: Sequence[str], prefix: str, dropout: Dropout, context: Text, question: Text
    ) -> list[Features]:
        stages = []
        for name in names:
            block = importlib.import_module(f"rcqa_jax.model.attention.{name}").Block
            stages.append(block(self.config, dropout, name=prefix + name)(context, question))
            context = Text(stages[-1], context.mask)
        return stages


@functools.partial(jax.jit, static_argnums=(0, 2))
def initial_params(network: Network, key: Array, vector_size: int) -> Params:
    one, tokens = jnp.ones(1, jnp.int32), jnp.zeros((1, 2), jnp.int32)
    words = Words(0 * one, jnp.zeros((1, WORD_CHARACTERS), jnp.int32), one, one)
    batch = Batch(words, tokens, one, tokens, one, span=tokens, weight=one, row=one)
    float_network = network.clone(config=dataclasses.replace(network.config, dtype="float32"))
    return float_network.init(key, batch, (jnp.zeros((1, vector_size)), jnp.ones(1)))["params"]


def forward(
    network: Network, params: Params, vectors: WordVectors, batch: Batch, dropout_key: Array | None = None
) -> Spans:
    """Runs the network in its compute type. A key switches dropout on."""
    rngs = {} if dropout_key is None else {"dropout": dropout_key}
    return cast(Spans, network.apply(_variables(network, params), batch, vectors, rngs=rngs))


def attention_maps(network: Network, params: Params, vectors: WordVectors, batch: Batch) -> dict[str, Array]:
    """Each block's attention, [batch, context, memory]. A recursive block gives the mean of its directions."""
    _, state = network.apply(_variables(network, params), batch, vectors, mutable="intermediates")
    return {name: jnp.stack(jax.tree.leaves(maps)).mean(axis=0) for name, maps in state["intermediates"].items()}


def example_losses(config: ModelConfig, spans: Spans, gold: Tensor) -> Float[Array, " batch"]:
    """The negative log-likelihood of each gold span, with the answerability head's part of it reweighted."""
    rows = jnp.arange(len(gold))
    loss = -(spans.start[rows, gold[:, 0]] + spans.end[rows, gold[:, 1]])
    if config.answerability_head and config.answerability_weight != 1:
        present = nn.logsumexp(spans.start[:, 1:], axis=1) + nn.logsumexp(spans.end[:, 1:], axis=1)
        head_loss = -jnp.where(gold[:, 0] == 0, spans.start[:, 0] + spans.end[:, 0], present)
        loss += (config.answerability_weight - 1) * head_loss
    return loss


def _variables(network: Network, params: Params) -> dict[str, Params]:
    return {"params": jax.tree.map(lambda weight: jnp.asarray(weight, network.config.dtype), params)}
