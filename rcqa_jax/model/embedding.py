"""From tokens to their first features: word vectors, characters, match flags and the aligned embedding."""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from rcqa_jax.batch import FEATURE_STEPS, Inputs, Words
from rcqa_jax.model.characters import Characters
from rcqa_jax.model.layer import Dense, Dropout, Text, dense, rms_norm
from rcqa_jax.ops.arrays import Features, Mask, Parts, sigmoid
from rcqa_jax.ops.attention import Memory, attention

Tokens = Int[Array, "batch time"]


def same_form(forms: Int[Array, " words"], tokens: Tokens, other: Tokens) -> Bool[Array, "batch time other"]:
    forms = jnp.asarray(forms)
    return forms[tokens][:, :, None] == forms[other][:, None]


def match_flags(words: Words, tokens: Tokens, other: Tokens, other_mask: Mask) -> Features:
    """Whether each token occurs in the other text as written, lower-cased, and by lemma."""
    forms = jnp.arange(words.lower.shape[0]), words.lower, words.lemma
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


class Embedding(nn.Module):
    """The question gets the same features as the context, so that one encoder can read both."""

    dropout: Dropout
    vector_projection: int | None
    characters: Callable[..., Characters] | None
    alignment: Callable[..., Alignment] | None
    match_features: bool
    projection: int | None
    highway_layers: int

    @nn.compact
    def __call__(self, inputs: Inputs, word_vectors: Float[Array, "words dim"]) -> list[tuple[Parts, Mask]]:
        tokens = inputs.context, inputs.question
        masks = [
            jnp.ones(text.shape, bool) if length is None else jnp.arange(text.shape[1]) < length[:, None]
            for text, length in zip(tokens, (inputs.context_length, inputs.question_length), strict=True)
        ]
        if self.vector_projection:
            word_vectors = dense(self.vector_projection, "vector_projection", use_bias=False)(word_vectors)
        vectors = [self.dropout(word_vectors[text]) for text in tokens]
        # Each entry is one feature, as a pair: the context's and the question's.
        features = [vectors]
        if inputs.features:
            # It starts at zero, so that a trained model can gain an encoder and lose nothing.
            read = Dense(word_vectors.shape[-1], False, nn.initializers.zeros, name="encoder_projection")
            scaled = (each.astype(word_vectors.dtype) / FEATURE_STEPS for each in inputs.features)
            features[0] = vectors = [
                x + self.dropout(read(*pair)) for x, *pair in zip(vectors, scaled, masks, strict=True)
            ]
        if self.characters:
            spelled = self.characters(name="characters")(inputs.words.characters)
            features.append([self.dropout(spelled[text]) for text in tokens])
        if self.alignment:
            align = self.alignment(name="alignment")
            features.append(list(align(*map(Text, vectors, masks))))
        if self.match_features:
            features.append([match_flags(inputs.words, tokens[i], tokens[1 - i], masks[1 - i]) for i in (0, 1)])

        project = dense(self.projection, "projection", use_bias=False) if self.projection else None
        highways = [Highway(name=f"highway_{index}") for index in range(self.highway_layers)]

        def mix(parts: Parts, mask: Mask) -> Parts:
            parts = [project(parts, mask)] if project else parts
            for highway in highways:
                parts = [highway(jnp.concatenate(parts, axis=-1), mask)]
            return parts

        return [(mix(parts, mask), mask) for *parts, mask in zip(*features, masks, strict=True)]
