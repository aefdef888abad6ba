"""People's own blocks, which a config names as `module:Class`."""

import dataclasses
import pkgutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn

from rcqa_jax.errors import InputError
from rcqa_jax.model.encoder import MakeEncoder
from rcqa_jax.model.layer import Dropout


class Block(nn.Module):
    """An optional base for a block of your own. The network fills in these three fields."""

    width: int  # 2H
    dropout: Dropout
    encoder: MakeEncoder


def imported(name: str) -> type[nn.Module]:
    """From the environment or, failing that, from the current folder."""
    sys.path.append(folder := str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"model.attention: cannot import {name} ({error}). Its module must be in the current folder, on PYTHONPATH "
            "or installed"
        ) from None
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"model.attention: {name} must be a subclass of flax.linen.Module")
    return found


def options_for(block: type[nn.Module], options: Mapping[str, Any]) -> dict[str, Any]:
    fields = _own_fields(block)
    for name, field in fields.items():
        if name not in options and field.default is field.default_factory is dataclasses.MISSING:
            raise InputError(f"{block.__name__} needs a value for {name}; set model.attention_options.{name}")
    return {name: value for name, value in options.items() if name in fields}


def check_options(blocks: Iterable[type[nn.Module]], options: Mapping[str, Any]) -> None:
    known = sorted({name for block in blocks for name in _own_fields(block)})
    for name in options:
        if name not in known:
            choices = f"choose from {', '.join(known)}" if known else "they have none"
            raise InputError(f"model.attention_options.{name} is no field of your blocks; {choices}")


def _own_fields(block: type[nn.Module]) -> dict[str, dataclasses.Field[Any]]:
    given = {field.name for field in dataclasses.fields(Block)} if issubclass(block, Block) else {"name", "parent"}
    return {field.name: field for field in dataclasses.fields(block) if field.init and field.name not in given}
