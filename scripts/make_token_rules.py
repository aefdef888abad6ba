"""Copies the rules of spaCy's English tokeniser into rcqa_jax/assets. A test says when a new spaCy calls for it."""

import gzip
import json
from typing import Any

import spacy
from spacy.attrs import ORTH

from rcqa_jax.text.english import RULES


def rules() -> dict[str, Any]:
    tokenizer, without_exceptions = spacy.blank("en").tokenizer, spacy.blank("en").tokenizer
    without_exceptions.rules = {}
    exceptions = {text: [each[ORTH] for each in rule] for text, rule in tokenizer.rules.items() if text.strip()}
    finders = tokenizer.prefix_search, tokenizer.suffix_search, tokenizer.infix_finditer, tokenizer.url_match
    # spaCy looks again only for the exceptions that hold an affix or an infix.
    fragile = [text for text in exceptions if tokenizer.find_infix(text) or any(find(text) for find in finders[:2])]
    patterns = zip(("prefix", "suffix", "infix", "url"), finders, strict=True)
    return {
        "exceptions": exceptions,
        "plainly": {text: [token.text for token in without_exceptions(text)] for text in fragile},
        **{name: find.__self__.pattern for name, find in patterns},
    }


if __name__ == "__main__":
    RULES.write_bytes(gzip.compress(json.dumps(rules(), sort_keys=True).encode(), mtime=0))
