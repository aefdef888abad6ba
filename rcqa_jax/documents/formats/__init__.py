"""Chooses a file's reader by its name and its first bytes. Each reader's library is imported only when needed."""

import codecs
import contextlib
import gzip
import importlib
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePath
from typing import BinaryIO

from rcqa_jax.documents.prose import Document
from rcqa_jax.errors import InputError, UnreadableError
from rcqa_jax.text.encoding import check_encoding, decode

MAX_CHARACTERS = 5_000_000
MAX_TEXT_BYTES = 4 * MAX_CHARACTERS
# Of a PDF or a Word file, which are mostly pictures, once unpacked.
MAX_BYTES = 200_000_000
OTHER_KIND = "not a kind of document that can be read"
OTHER_ENCODING = "not in"
NO_TEXT = "without any text"
PARTLY_SCANNED = "read but for its scanned pages"

_KINDS = {
    "pdf": (".pdf",),
    "word": (".docx",),
    "html": (".html", ".htm", ".xhtml"),
    "markdown": (".md", ".markdown", ".mdown", ".mkd"),
    "rst": (".rst", ".rest"),
    "plain": (".txt", ".text", ".adoc", ".asciidoc", ".org"),
}
_KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in _KINDS.items() for suffix in suffixes}
# Names whose last part is no type, as in README.Debian, LICENSE.MIT and GPL-2.0.
_DOCUMENT_NAME = re.compile(
    r"[^.]*|.*-\d+(\.\d+)+|(readme|news|faq|changelog|changes|licen[cs]e|copying|notice)\.(?!(py|js|json|c|h|sh)$).*"
)
_LONE_RETURN = re.compile(r"\r(?!\n)")
_LEGACY_CHARSET = re.compile(rb"""(?is)\s*<.*?<meta[^>]*charset=["']?((?:windows|iso|shift|euc|gb|big|koi)[\w-]*)""")
_LOOKS = {
    "html": re.compile(r"\A\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)", re.IGNORECASE),
    "rst": re.compile(r"^\.\. (?:[\w-]+::|_[\w -]+:|\|)|`[^`\n]+ <\S+>`_", re.MULTILINE),
    "markdown": re.compile(r"^```|^#{1,3} \w.*\r?\n\r?\n[^#\s]|\w\]\(https?:", re.MULTILINE),
}


def may_be_document(name: str) -> bool:
    """Whether a file that was found in a folder is worth opening."""
    path = _without_gzip(name)
    return path.suffix in _KIND_OF_SUFFIX or bool(_DOCUMENT_NAME.fullmatch(path.name))


def shows_its_format(content: bytes) -> bool:
    """Whether it starts as a PDF, a Word file, gzip or a web page does."""
    start = content[:1024].removeprefix(codecs.BOM_UTF8).lstrip()
    return start.startswith((b"%PDF-", b"PK\3\4", b"\x1f\x8b")) or bool(_LOOKS["html"].match(start.decode("latin-1")))


def read_document(stream: BinaryIO, name: str, encoding: str = "utf-8") -> Document:
    with _reporting_damage():
        document = _read(stream, name, encoding)
    if len(document.source) > MAX_CHARACTERS:
        raise too_long()
    return document


def read_text(text: str, name: str) -> Document:
    if len(text) > MAX_CHARACTERS:
        raise too_long()
    text = _LONE_RETURN.sub("\n", text)
    kind = "html" if _LOOKS["html"].match(text) else _KIND_OF_SUFFIX.get(_without_gzip(name).suffix)
    if kind in (None, "pdf", "word"):
        kind = next((kind for kind, look in _LOOKS.items() if look.search(text[:20_000])), "plain")
    with _reporting_damage():
        return importlib.import_module(f"{__name__}.{kind}").read(text)


def text_of(content: bytes, encoding: str) -> str:
    """A file that declares its encoding is taken at its word. Line ends keep their length, so that offsets hold."""
    check_encoding(encoding)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) and "32" not in encoding:
        encoding = "utf-16"
    elif encoding == "utf-8" and (declared := _LEGACY_CHARSET.match(content[:1024])):
        encoding = declared[1].decode()
    if b"\0" in content[:8192] and "16" not in encoding and "32" not in encoding:
        advice = "it holds NUL bytes. Save it as PDF, Word's .docx, HTML, Markdown, reStructuredText or UTF-8 text"
        raise UnreadableError(OTHER_KIND, advice)
    if len(content) > MAX_TEXT_BYTES:
        raise too_long()
    try:
        return _LONE_RETURN.sub("\n", decode(content, encoding))
    except InputError:
        advice = "save it as UTF-8, or name its encoding with the command's --encoding, such as cp1252"
        raise UnreadableError(f"{OTHER_ENCODING} {encoding.upper()}", advice) from None


def too_long() -> UnreadableError:
    return UnreadableError(f"over the limit of {MAX_CHARACTERS:,} characters", "split it into several files")


def too_large() -> UnreadableError:
    return UnreadableError(f"over the limit of {MAX_BYTES // 10**6} MB")


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each parser has its own ways to fail on a broken file.
        raise UnreadableError("damaged", f"{type(error).__name__}: {error}"[:200]) from error


def _read(stream: BinaryIO, name: str, encoding: str) -> Document:
    start = stream.read(1024)
    stream.seek(0)
    if start.startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)  # type: ignore[assignment]
        start = stream.read(1024)
        stream.seek(0)
    kind = "pdf" if start.lstrip().startswith(b"%PDF-") else "word" if start.startswith(b"PK\3\4") else None
    kind = kind or _KIND_OF_SUFFIX.get(_without_gzip(name).suffix)
    if kind not in ("pdf", "word") or _LOOKS["html"].match(start.decode("latin-1")):
        return read_text(text_of(stream.read(MAX_TEXT_BYTES + 1), encoding), name)
    if start.startswith(b"\xd0\xcf\x11\xe0"):  # the container that Word puts an encrypted file in
        raise UnreadableError("encrypted, or in Word's old format", "save a copy as .docx without a password")
    content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES or (kind == "word" and _unpacked_size(content) > MAX_BYTES):
        raise too_large()
    return importlib.import_module(f"{__name__}.{kind}").read(content)


def _unpacked_size(content: bytes) -> int:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if not any(name.startswith("word/") for name in archive.namelist()):
            raise UnreadableError(OTHER_KIND)
        return sum(member.file_size for member in archive.infolist())


def _without_gzip(name: str) -> PurePath:
    # Sphinx publishes its sources as .rst.txt.
    return PurePath(re.sub(r"(?<=\.rst)\.txt$", "", PurePath(name).name.lower().removesuffix(".gz")))
