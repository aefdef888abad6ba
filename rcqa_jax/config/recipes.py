"""Config files: finding them, running them, and the helpers that they call."""

import contextlib
import dataclasses
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from rcqa_jax.config import Config, settings
from rcqa_jax.errors import InputError

_PACKAGE = Path(__file__).parent.parent
# A wheel carries the checkout's configs/ inside the package.
BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class _Watched(ConfigDict):
    """A section that knows which of its keys were set, even to the value that they had."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        object.__setattr__(self, "given", set())
        super().__init__(*arguments, **options)

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            self.given.add(key)
        super().__setitem__(key, value)


def base_config(argument: str = "") -> ConfigDict:
    """The defaults, for a config file to change. The argument `sample` makes a brief run on the bundled data."""
    values = dataclasses.asdict(Config())
    config = _locked(values | {section: _Watched(values[section], type_safe=False) for section in ("model", "decode")})
    if argument == "sample":
        config.data.train = "sample"
        config.data.vectors = "builtin"
        config.train.batch_size = 16
        config.train.epochs = 3
        config.train.eval_every = 30
        config.train.log_every = 10
    elif argument:
        raise InputError(f"this config has no argument {argument!r}; it takes `sample` or none")
    return config


def named_config(name: str, argument: str = "") -> ConfigDict:
    """What a bundled config or a config file gives, for another config file to start from."""
    path = Path(name).expanduser() if name.endswith(".py") else BUNDLED / f"{name}.py"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in BUNDLED.glob("*.py")))
        raise InputError(f"there is no config {name}; give a .py file or one of {names}")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
            get_config = runpy.run_path(str(path))["get_config"]
            return _locked(get_config(argument) if argument else get_config())
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except Exception as error:  # The file is the user's own program.
        raise InputError(f"{path} must define a working get_config(): {type(error).__name__}: {error}") from error


def _locked(values: Any) -> ConfigDict:
    """A mistyped key is then an error. A block's options may have any names."""
    config = ConfigDict(values, type_safe=False).lock()
    if isinstance(options := config.get("model", {}).get("attention_options"), ConfigDict):
        options.unlock()
    return config


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """The checked settings of `NAME_OR_FILE[:ARGUMENT]`, with dotted keys overridden."""
    return load_with_given(spec, overrides or {})[0]


def load_with_given(spec: str, overrides: Mapping[str, Any]) -> tuple[Config, frozenset[str]]:
    """Also the keys that were set on purpose, of those that fine-tuning would otherwise inherit."""
    name, _, argument = spec.partition(":")
    values = named_config(name, argument)
    given = {
        f"{name}.{key}" for name, section in values.items() if isinstance(section, _Watched) for key in section.given
    }
    return settings.build(Config, {**settings.flatten(values.to_dict()), **overrides}), frozenset({*given, *overrides})
