"""Where the package keeps files, and how it writes them without leaving half of one."""

import atexit
import contextlib
import functools
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from rcqa_jax.errors import InputError

ASSETS = Path(__file__).parent / "assets"
# The name of the bundled reader and of its word vectors, and the export that holds them both.
BUILTIN, BUILTIN_READER = "builtin", ASSETS / "reader"
BUNDLED_READERS = {BUILTIN: BUILTIN_READER}


def cache_directory(name: str) -> Path:
    """A folder for things that can be made again, under RCQA_CACHE or the user's cache directory."""
    directory = Path(os.environ.get("RCQA_CACHE") or platformdirs.user_cache_path("rcqa_jax")).expanduser() / name
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:  # as in a container whose home is read-only
        directory = _temporary_cache() / name
        directory.mkdir(exist_ok=True)
    return directory.absolute()


@functools.cache
def _temporary_cache() -> Path:
    atexit.register(shutil.rmtree, directory := tempfile.mkdtemp(prefix="rcqa-"), ignore_errors=True)
    return Path(directory)


def check_writable(path: Path, is_folder: bool = False) -> None:
    """Before the work, and not after it. A folder's parents may be made; a file's must exist."""
    if path.is_dir() and not is_folder:
        raise InputError(f"{path} cannot be written: it is a folder")
    parent = next(each for each in (path, *path.absolute().parents) if each.exists()) if is_folder else path.parent
    try:
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        cause = error.strerror if parent.exists() else "its folder does not exist"
        raise InputError(f"{path} cannot be written: {cause}") from None


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` once the block has succeeded."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch), scratch):
            error.filename = str(path)  # The scratch file means nothing to the user.
        raise
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def write_json(path: Path, content: Any, indent: int | None = 2) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=indent) + "\n", encoding="ascii")
