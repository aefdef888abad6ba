"""People's own documents: text files and folders of them, read as one context."""

import bisect
import dataclasses
import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rcqa_jax.errors import InputError, first_few
from rcqa_jax.text.encoding import decode
from rcqa_jax.text.tokens import DOCUMENT_BREAK

MAX_CHARACTERS = 5_000_000
MAX_BYTES = 4 * MAX_CHARACTERS
TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".rst")

log = logging.getLogger(__name__)


class NotTextError(InputError):
    """A file that is binary, or is not in the expected encoding."""


@dataclasses.dataclass(frozen=True)
class Documents:
    """Files joined into one context, with the way back from a place in it to a file."""

    context: str
    names: Sequence[str]
    starts: Sequence[int]

    @classmethod
    def load(cls, paths: Sequence[str | os.PathLike[str]], encoding: str = "utf-8") -> "Documents":
        """A named file must be text. A folder gives the text and Markdown files under it, and skips the rest."""
        named = [Path(path).expanduser() for path in paths]
        listed = list(dict.fromkeys(file for path in named for file in (_walk(path) if path.is_dir() else [path])))
        wanted = [file for file in listed if file in named or (file.suffix.lower() in TEXT_SUFFIXES and file.is_file())]
        for file in wanted:
            if not file.exists():
                raise InputError(f"{file} does not exist")
        if (size := sum(file.stat().st_size for file in wanted)) > MAX_BYTES:
            raise too_long(f"{first_few(map(str, named))} ({size:,} bytes)")

        texts = {}
        for file in wanted:
            try:
                with file.open("rb") as stream:
                    texts[str(file)] = document_text(stream.read(MAX_BYTES + 1), str(file), encoding)
            except NotTextError:
                if file in named:
                    raise
        skipped = [str(file) for file in listed if str(file) not in texts]
        if skipped:
            log.warning(
                "Skipped %d files that are not text or Markdown in %s (%s).", len(skipped), encoding, first_few(skipped)
            )
        if not texts:
            raise InputError(f"{first_few(map(str, named))} holds no {encoding} text file ({', '.join(TEXT_SUFFIXES)})")
        starts = [0]
        for text in texts.values():
            starts.append(starts[-1] + len(text) + len(DOCUMENT_BREAK))
        return cls(DOCUMENT_BREAK.join(texts.values()), list(texts), starts)

    def locate(self, offset: int) -> tuple[str, int, int]:
        """The file that holds a place of the context, the place's offset in it, and its line."""
        index = bisect.bisect_right(self.starts, offset) - 1
        return self.names[index], offset - self.starts[index], self.context.count("\n", self.starts[index], offset) + 1

    def text_of(self, name: str) -> str:
        index = self.names.index(name)
        return self.context[self.starts[index] : self.starts[index + 1] - len(DOCUMENT_BREAK)]


def document_text(content: bytes, name: str, encoding: str) -> str:
    """Line ends keep their length, so that offsets refer to the file."""
    if len(content) > MAX_BYTES:
        raise too_long(name)
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff")) or "16" in encoding or "32" in encoding
    if content.startswith(b"%PDF") or (b"\0" in content[:8192] and not is_wide):
        raise NotTextError(
            f"{name} is a binary file, not text. Convert it first: `pdftotext FILE.pdf` for a PDF, or "
            "`pandoc FILE.docx -t plain -o FILE.txt` for a word processor's file"
        )
    try:
        return re.sub(r"\r(?!\n)", "\n", decode(content, encoding))
    except InputError as error:
        raise NotTextError(f"{name}: {error}") from None


def too_long(name: str) -> InputError:
    return InputError(f"{name} is over the limit of {MAX_CHARACTERS:,} characters; ask about a part at a time")


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
