"""From the config to the network's parts. Only this file knows which settings each layer takes."""

import dataclasses
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import flax.linen as nn

from rcqa_jax.config import ModelConfig
from rcqa_jax.model.attention import outside
from rcqa_jax.model.attention.bidaf import AttentionFlow
from rcqa_jax.model.attention.matching import Matching, MatchingBlock
from rcqa_jax.model.attention.recursive import RecursiveMatching, RecursivePass
from rcqa_jax.model.characters import Characters
from rcqa_jax.model.embedding import Alignment, Embedding
from rcqa_jax.model.encoder import Encoder
from rcqa_jax.model.layer import Dropout
from rcqa_jax.model.output import Pointer
from rcqa_jax.model.qanet import RecomputedQANetBlock


@dataclasses.dataclass(frozen=True)
class Assembly:
    """A part belongs to the module in whose call it is made."""

    config: ModelConfig
    dropout: Dropout

    @property
    def width(self) -> int:
        """2H, the size of what layers pass to each other."""
        return 2 * self.config.hidden_size

    @property
    def attention_size(self) -> int:
        return self.config.attention_size or self.width

    def embedding(self, alphabet_size: int, name: str) -> Embedding:
        c = self.config
        characters = partial(
            Characters, c.characters, alphabet_size, c.character_size, c.character_width, c.character_scale
        )
        return Embedding(
            self.dropout,
            vector_projection=c.vector_projection,
            characters=None if c.characters == "none" else characters,
            alignment=partial(Alignment, c.hidden_size, c.attention_norm) if c.aligned_question else None,
            match_features=c.match_features,
            projection=c.hidden_size if c.project_embedding else None,
            highway_layers=c.highway_layers,
            name=name,
        )

    def encoder(self, name: str | None = None, layers: int = 1, one_way: bool = False) -> Encoder:
        c = self.config
        qanet = partial(
            RecomputedQANetBlock, self.width, c.qanet_convolutions, c.qanet_width, c.qanet_heads, self.dropout
        )
        return Encoder(c.sequence_layer, self.width, self.dropout, qanet, layers, one_way, name=name)

    def block(self, kind: str, prefix: str = "") -> nn.Module:
        c, name = self.config, prefix + re.sub(r"\W", "_", kind)
        if kind == "bidaf":
            return AttentionFlow(self.dropout, name=name)
        if kind == "gated":
            matching = partial(self.matching, c.recursive_gated, c.gated_one_way)
            return MatchingBlock(matching, reads_itself=False, residual=c.attention_residual, name=name)
        if kind == "self_matching":
            matching = partial(self.matching, c.recursive_self_matching, False)
            return MatchingBlock(matching, reads_itself=True, residual=c.attention_residual, name=name)
        outside.check_options(map(outside.imported, c.outside_blocks), c.attention_options)
        return self.outside_block(outside.imported(kind), c.attention_options, name)

    def outside_block(self, block: type[nn.Module], options: Mapping[str, Any], name: str | None = None) -> nn.Module:
        shared = {"width": self.width, "dropout": self.dropout, "encoder": self.encoder}
        given: dict[str, Any] = shared if issubclass(block, outside.Block) else {}
        return block(**given, **outside.options_for(block, options), name=name)

    def matching(self, recursive: bool, one_way: bool, name: str | None = None) -> nn.Module:
        c, projection = self.config, self.width if self.config.gate_projection else None
        if recursive:
            one_pass = partial(RecursivePass, c.sequence_layer, c.attention_score, self.attention_size, projection)
            return RecursiveMatching(one_pass, self.width, one_way, self.dropout, name=name)
        encoder, options = partial(self.encoder, one_way=one_way), (c.attention_norm, c.attention_product)
        return Matching(encoder, c.attention_score, self.attention_size, projection, *options, name=name)

    def pointer(self, name: str | None = None) -> Pointer:
        return Pointer(self.attention_size, name=name)
