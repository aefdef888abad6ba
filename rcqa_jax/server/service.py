"""What the routes do: it holds the reader, the server's index and the documents that were dropped on the page."""

import collections
import secrets
import threading
from typing import Any

from starlette.exceptions import HTTPException

from rcqa_jax.documents.index import Index, store_of
from rcqa_jax.documents.passages import Passage
from rcqa_jax.errors import InputError
from rcqa_jax.inference import pipeline
from rcqa_jax.inference.asking import GUESSES, Found, Wishes, ask_index, ask_texts
from rcqa_jax.inference.ensemble import Ensemble
from rcqa_jax.server import schema

KEPT_UPLOADS = 16
# How many passages are shown on each side of a source.
REACH = 12
# Windows that nearly coincide would make a small request as costly as a huge one.
MIN_WINDOW_STEP = 8


class Service:
    def __init__(self, ensemble: Ensemble, index: Index | None, defaults: Wishes) -> None:
        self._ensemble, self._index, self._defaults = ensemble, index, defaults
        self._uploads, self._lock = collections.OrderedDict[str, Index](), threading.Lock()
        # Whatever is loaded on first use is loaded now.
        for context in ["A (small) e-mail from U.S. to www.example.org."] + [None] * bool(index):  # type: ignore[list-item]
            self.ask(schema.Ask(question="What is it?", context=context))

    def health(self) -> schema.Health:
        return schema.Health(has_documents=self._index is not None)

    def ask(self, request: schema.Ask) -> schema.Reply:
        threshold = self._defaults.threshold if request.threshold is None else request.threshold
        wishes = Wishes(max(request.top_k, GUESSES) + 1, threshold, request.rule or self._defaults.rule)
        if request.context is None:
            found = ask_index(self._ensemble, request.question, store_of(self._named(request.document)), wishes)
        elif request.document:
            raise InputError("give a context or a document, not both")
        else:
            found = list(map(Found, ask_texts(self._ensemble, [(request.question, request.context)], wishes)[0]))
        best = found[0].answer
        passages: dict[object, schema.Passage] = {}
        shown = found[: request.top_k] if best.text else found[1:]
        answers = [schema.Answer(**answer.as_dict()) for answer, _ in shown]
        for answer, (_, passage) in zip(answers, shown, strict=True):
            described = _described(passage, request.document) if passage else schema.Passage(text=answer.passage)
            passages.setdefault(described.source or described.text, described).marked.append(answer)
        return schema.Reply(
            answers=answers if best.text else [],
            passages=list(passages.values()),
            no_answer_probability=best.no_answer_probability,
        )

    def as_pipeline(self, request: schema.PipelineRequest) -> Any:
        """As on Hugging Face's servers, it abstains only if it is asked to."""
        given = request.parameters.model_dump(exclude_none=True) if request.parameters else {}
        chosen = pipeline.Parameters.of({"handle_impossible_answer": False, **given})
        question, wishes = chosen.applied(request.inputs.question, self._ensemble.config, self._defaults)
        if wishes.decode and wishes.decode.window_stride < MIN_WINDOW_STEP:
            raise InputError(f"max_seq_len must leave {MIN_WINDOW_STEP} tokens beyond the question and doc_stride")
        return chosen.result(ask_texts(self._ensemble, [(question, request.inputs.context)], wishes)[0])

    def upload(self, name: str, content: bytes) -> schema.Uploaded:
        index, key = Index(), secrets.token_hex(16)
        index.add(name, content)
        if not index.names():
            raise InputError(f"{name} holds no text")
        with self._lock:
            self._uploads[key] = index
            while len(self._uploads) > KEPT_UPLOADS:
                self._uploads.popitem(last=False)
        return schema.Uploaded(document=key)

    def source(self, source: str) -> list[schema.Passage]:
        document, _, number = source.rpartition("-")
        if not (passages := store_of(self._named(document)).around(int(number), REACH)):
            raise HTTPException(404, "there is no such passage; its document may have changed, so ask again")
        return [_described(passage, document) for passage in passages]

    def _named(self, document: str | None) -> Index:
        if not document:
            if not self._index:
                raise InputError("the server has no documents; send a context, or start it with --index or --file")
            return self._index
        with self._lock:
            if document not in self._uploads:
                raise HTTPException(404, f"only the {KEPT_UPLOADS} latest documents are kept; send this one again")
            self._uploads.move_to_end(document)
            return self._uploads[document]


def _described(passage: Passage, document: str | None) -> schema.Passage:
    return schema.Passage(
        text=passage.text,
        headings=list(passage.headings),
        body=min(passage.body, len(passage.text)),
        file=passage.file,
        line=passage.start.line,
        page=passage.start.page,
        source=f"{document}-{passage.number}" if document else str(passage.number),
    )
