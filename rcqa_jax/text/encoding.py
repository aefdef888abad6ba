"""Bytes to text."""

from rcqa_jax.errors import InputError


def check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError:
        raise InputError(f"there is no text encoding {encoding!r}; common ones are utf-8, cp1252 and utf-16") from None


def decode(content: bytes, encoding: str) -> str:
    check_encoding(encoding)
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding.upper()} text ({error}). Save it as UTF-8, or name its encoding with --encoding, "
            "such as cp1252 for Excel's plain CSV or utf-16 (--config.data.encoding in training)"
        ) from None
