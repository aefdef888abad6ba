"""Where the package keeps files, and how it writes them without leaving half of one."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

ASSETS = Path(__file__).parent / "assets"
# The name of the bundled reader and of its word vectors, and the export that holds them both.
BUILTIN, BUILTIN_READER = "builtin", ASSETS / "reader"


def cache_directory(name: str) -> Path:
    """A folder for things that can be made again, under RCQA_CACHE or the user's cache directory."""
    directory = Path(os.environ.get("RCQA_CACHE") or platformdirs.user_cache_path("rcqa_jax")).expanduser() / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory.absolute()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` once the block has succeeded."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=indent) + "\n", encoding="ascii")
