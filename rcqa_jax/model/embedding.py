"""From tokens to their first features: word vectors, characters, match flags and the aligned embedding."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rcqa_jax.batch import Batch, Words
from rcqa_jax.model.characters import Characters
from rcqa_jax.model.layer import Layer, Text, dense, rms_norm
from rcqa_jax.ops.arrays import Features, Mask, Parts, sigmoid
from rcqa_jax.ops.attention import Memory, attention

Tokens = Int[Array, "batch time"]


def same_form(forms: Int[Array, " words"], tokens: Tokens, other: Tokens) -> Bool[Array, "batch time other"]:
    forms = jnp.asarray(forms)
    return forms[tokens][:, :, None] == forms[other][:, None]


def match_flags(words: Words, tokens: Tokens, other: Tokens, other_mask: Mask) -> Features:
    """Whether each token occurs in the other text as written, lower-cased, and by lemma."""
    forms = jnp.arange(len(words.lower)), words.lower, words.lemma
    return jnp.stack([(same_form(form, tokens, other) & other_mask[:, None]).any(-1) for form in forms], axis=-1)


class Alignment(nn.Module):
    """Each text's attention over the other's word vectors, scored by ReLU(W e_i) . ReLU(W e_j)."""

    size: int
    normalised: bool

    @nn.compact
    def __call__(self, context: Text, question: Text) -> tuple[Features, Features]:
        project = dense(self.size, "projection")
        sides = [nn.relu(project(*text)) for text in (context, question)]
        # Attention divides its scores by the root of the size, which only the normalised form wants.
        u, q = map(rms_norm("norm"), sides) if self.normalised else (side * self.size**0.25 for side in sides)
        return (
            attention(u, context.mask, Memory(question.mask, q, question.features))[0],
            attention(q, question.mask, Memory(context.mask, u, context.features))[0],
        )


class Highway(nn.Module):
    @nn.compact
    def __call__(self, x: Features, mask: Mask | None = None) -> Features:
        gate = sigmoid(dense(x.shape[-1], "gate")(x, mask))
        return gate * nn.relu(dense(x.shape[-1], "transform")(x, mask)) + (1 - gate) * x


class Embedding(Layer):
    """The question gets the same features as the context, so that one encoder can read both."""

    alphabet_size: int

    @nn.compact
    def __call__(self, batch: Batch, word_vectors: Float[Array, "words dim"]) -> list[tuple[Parts, Mask]]:
        config, tokens = self.config, (batch.context, batch.question)
        masks = [
            jnp.arange(text.shape[1]) < length[:, None]
            for text, length in zip(tokens, (batch.context_length, batch.question_length), strict=True)
        ]
        if config.vector_projection:
            word_vectors = dense(config.vector_projection, "vector_projection", use_bias=False)(word_vectors)
        vectors = [self.dropout(word_vectors[text]) for text in tokens]
        # Each entry is one feature, as a pair: the context's and the question's.
        features = [vectors]
        if config.characters != "none":
            spelled = Characters(config, self.alphabet_size, name="characters")(batch.words.characters)
            features.append([self.dropout(spelled[text]) for text in tokens])
        if config.aligned_question:
            align = Alignment(config.hidden_size, config.attention_norm, name="alignment")
            features.append(list(align(*map(Text, vectors, masks))))
        if config.match_features:
            features.append([match_flags(batch.words, tokens[i], tokens[1 - i], masks[1 - i]) for i in (0, 1)])

        project = dense(config.hidden_size, "projection", use_bias=False) if config.project_embedding else None
        highways = [Highway(name=f"highway_{index}") for index in range(config.highway_layers)]

        def mix(parts: Parts, mask: Mask) -> Parts:
            parts = [project(parts, mask)] if project else parts
            for highway in highways:
                parts = [highway(jnp.concatenate(parts, axis=-1), mask)]
            return parts

        return [(mix(parts, mask), mask) for *parts, mask in zip(*features, masks, strict=True)]
