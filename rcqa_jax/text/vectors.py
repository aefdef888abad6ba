"""Frozen word vectors: the bundled table, GloVe, text files and spaCy pipelines."""

import contextlib
import dataclasses
import functools
import gzip
import hashlib
import json
import shutil
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import safetensors.numpy
from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN
from rcqa_jax.text.glove import GLOVE, glove_archive

_TABLE, _WORDS = "vectors.safetensors", "words.json"


def spellings(word: str) -> tuple[str, ...]:
    """The forms under which a word is looked up, in order."""
    return word, word.lower(), word.capitalize(), word.upper()


@dataclasses.dataclass(frozen=True)
class Vectors:
    """Word i has the vector table[i] * scales[i]. Row 0 is zero and stands for every unknown word."""

    words: Sequence[str]
    table: np.ndarray
    scales: np.ndarray

    @classmethod
    def from_rows(cls, words: Sequence[str], rows: np.ndarray, dtype: type = np.float16) -> "Vectors":
        rows = np.concatenate([np.zeros((1, rows.shape[1]), np.float32), rows])
        largest = np.abs(rows).max(axis=1)
        scales = np.where(largest > 0, largest / (127 if dtype is np.int8 else 1), 1).astype(np.float32)
        scaled = rows / scales[:, None]
        return cls(["", *words], (scaled.round() if dtype is np.int8 else scaled).astype(dtype), scales)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    def row(self, word: str) -> int:
        return next((self._rows[form] for form in spellings(word) if form in self._rows), 0)

    def checksum(self) -> str:
        return hashlib.sha256(self.table.tobytes() + self.scales.tobytes()).hexdigest()

    def save(self, directory: Path, with_table: bool = True) -> None:
        if with_table:
            with files.atomic(directory / _TABLE) as scratch:
                scratch.write_bytes(safetensors.numpy.save({"table": self.table, "scales": self.scales}))
        files.write_json(directory / _WORDS, list(self.words), indent=None)

    @classmethod
    def load(cls, directory: Path) -> "Vectors":
        arrays = safetensors.numpy.load_file(directory / _TABLE)
        return cls(json.loads((directory / _WORDS).read_bytes()), arrays["table"], arrays["scales"])

    @classmethod
    def rebuild(cls, directory: Path, source: str) -> "Vectors":
        """Those that were saved without their table, from their source."""
        words = json.loads((directory / _WORDS).read_bytes())
        found = load_vectors(source, words[1:], frequent=0)
        rows = [found.row(word) for word in words]
        return cls(words, found.table[rows], found.scales[rows])


def is_vector_file(source: str) -> bool:
    return source not in (BUILTIN, GLOVE) and not source.startswith("spacy:")


def check_vectors(source: str) -> None:
    if is_vector_file(source) and not Path(source).expanduser().is_file():
        raise InputError(
            f"data.vectors: there is no file {source}; give a text file, `{BUILTIN}`, `{GLOVE}` or `spacy:NAME_OR_DIR`"
        )
    if source.startswith("spacy:"):
        _spacy_directory(source.removeprefix("spacy:"))


def load_vectors(source: str, needed: Collection[str], frequent: int) -> Vectors:
    """The vectors of the needed words and of the source's first `frequent` words. The bundled table comes whole."""
    check_vectors(source)
    if source == BUILTIN:
        return Vectors.load(files.BUILTIN_READER)
    wanted = {form for word in needed for form in spellings(word)}
    if source.startswith("spacy:"):
        words, rows = spacy_rows(source.removeprefix("spacy:"))
        kept = [index for index, word in enumerate(words) if index < frequent or word in wanted]
        return _selected({words[index]: rows[index] for index in kept}, needed, frequent, source)

    path = glove_archive() if source == GLOVE else Path(source).expanduser()
    key = ascii((str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns, frequent, sorted(needed)))
    cached = files.cache_directory("vectors") / hashlib.sha256(key.encode()).hexdigest()[:24]
    if (cached / _WORDS).exists():  # It is written last.
        try:
            return Vectors.load(cached)
        except (OSError, ValueError, safetensors.SafetensorError):
            shutil.rmtree(cached)
    try:
        with _opened(path) as stream:
            lines = tqdm(stream, "reading vectors", unit=" words", unit_scale=True, delay=2, leave=False, disable=None)
            vectors = _selected(_parse(lines, wanted, frequent, path), needed, frequent, source)
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged or cut off ({error}); delete it and fetch it again") from None
    cached.mkdir(exist_ok=True)
    vectors.save(cached)
    return vectors


def spacy_rows(name: str) -> tuple[list[str], list[np.ndarray]]:
    """A spaCy pipeline's words, most frequent first, with their vectors. Its components are not loaded."""
    from spacy.vocab import Vocab

    vocab = Vocab().from_disk(_spacy_directory(name) / "vocab")
    table, rows = np.asarray(vocab.vectors.data), vocab.vectors.key2row  # type: ignore[attr-defined]
    return [vocab.strings[key] for key in rows], [table[row] for row in rows.values()]


def _spacy_directory(name: str) -> Path:
    import spacy.util

    root = spacy.util.get_package_path(name) if spacy.util.is_package(name) else Path(name).expanduser()
    found = [*root.glob("vocab"), *root.glob("*/vocab")]
    if not found:
        raise InputError(
            f"data.vectors: {name} is neither an installed spaCy pipeline nor the folder of one; "
            "`python -m spacy download en_core_web_lg` installs one with vectors"
        )
    return found[0].parent


def _selected(found: dict[str, np.ndarray], needed: Collection[str], frequent: int, source: str) -> Vectors:
    """The first words, and for each needed word only the spelling that a lookup would reach."""
    reached = {next((form for form in spellings(word) if form in found), None) for word in needed}
    words = [word for index, word in enumerate(found) if word and (index < frequent or word in reached)]
    if not words:
        raise InputError(f"data.vectors: {source} holds no word vectors; try `{BUILTIN}`")
    return Vectors.from_rows(words, np.stack([found[word] for word in words]))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path.suffix.lower() != ".zip":
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        if len(archive.namelist()) != 1:
            raise InputError(f"{path} holds {len(archive.namelist())} files; unpack it and name one in data.vectors")
        with archive.open(archive.namelist()[0]) as stream:
            yield stream


def _parse(lines: Iterable[bytes], wanted: Collection[str], frequent: int, path: Path) -> dict[str, np.ndarray]:
    found: dict[str, np.ndarray] = {}
    size = 0
    for number, raw in enumerate(lines, 1):
        line = raw.removeprefix(b"\xef\xbb\xbf").strip()
        if not line:
            continue
        if not size:
            fields = line.split()
            is_header = len(fields) == 2 and all(field.isdigit() for field in fields)  # word2vec's and fastText's
            size = int(fields[1]) if is_header else max(len(fields) - 1, 1)
            if is_header:
                continue
        if len(found) >= frequent and line.split(None, 1)[0].decode(errors="replace") not in wanted:
            continue
        # From the right, because some of GloVe's words contain spaces.
        word, *values = line.rsplit(None, size)
        try:
            vector = np.array(values, np.float32).reshape(size)
            if not np.isfinite(vector).all():
                raise ValueError(line)
        except ValueError:
            raise InputError(
                f"{path}, line {number}: expected a word and {size} finite numbers, found {line[:40]!r}... The file "
                "may be cut off, or be binary word2vec, which must be saved as text"
            ) from None
        found.setdefault(word.decode(errors="replace"), vector)
    return found
