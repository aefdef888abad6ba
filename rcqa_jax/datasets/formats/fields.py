"""What files call their fields."""

import functools
import re
from collections.abc import Mapping
from typing import Any

_ALIASES = {
    "id": ("qid", "question_id"),
    "context": ("passage", "paragraph", "contexts"),
    "question": ("query", "questions"),
    "answers": ("answer", "answer_text", "answers_text"),
    "answer_start": ("answers_answer_start", "answers_start", "start"),
    "answer_end": ("answers_answer_end", "answers_end", "end"),
}
_NAMES = {alias: name for name, aliases in _ALIASES.items() for alias in aliases}


@functools.lru_cache(maxsize=1024)
def field_name(key: str) -> str:
    """One spelling for each field, whatever its case, its punctuation or its usual synonym."""
    name = re.sub(r"[\W_]+", "_", key.lower()).strip("_")
    return _NAMES.get(name, name)


def renamed(record: Mapping[str, Any]) -> dict[str, Any]:
    """Where a record has both a field's own name and a synonym, the own name wins."""
    return {field_name(key): record[key] for key in sorted(record, key=lambda key: key.lower() == field_name(key))}
