"""Commands that work on people's own documents: asking, indexing and serving."""

import argparse
import contextlib
import dataclasses
import logging
import os
import socket
import sys
from pathlib import Path

from rcqa_jax.cli import options
from rcqa_jax.cli.answering import load_models
from rcqa_jax.cli.process import collect_garbage_seldom, printable
from rcqa_jax.cli.quoting import show_answers
from rcqa_jax.documents import formats
from rcqa_jax.documents.index import Index, refuse_if_empty, store_of
from rcqa_jax.errors import InputError, UnreadableError
from rcqa_jax.storage.load import check_trained, stored_config
from rcqa_jax.storage.outputs import check_output

TOKEN_VARIABLE = "RCQA_TOKEN"

log = logging.getLogger(__name__)


def ask_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", metavar="QUESTION")
    source = _add_documents(parser)
    source.add_argument("--context", metavar="TEXT", help="the text to read; with no source, standard input is read")
    parser.add_argument("--top-k", type=options.count, default=1, metavar="K", help="how many distinct answers to give")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON; a list of them if K is above 1")


def ask(arguments: argparse.Namespace) -> None:
    """Answer a question about your own text."""
    if not arguments.question.strip():
        raise InputError("the question is empty")
    context = arguments.context if arguments.context is not None else _documents(arguments) or _piped(arguments)
    collect_garbage_seldom()

    from rcqa_jax.inference.asking import GUESSES
    from rcqa_jax.inference.reader import Reader

    count = arguments.top_k if arguments.json else max(arguments.top_k, 1 + GUESSES)
    with contextlib.nullcontext() if isinstance(context, str) else context:
        reader = Reader(load_models(arguments), arguments.rule)
        answers = reader.search(arguments.question, context, count, threshold=arguments.threshold)
    if arguments.json:
        options.print_json([answer.as_dict() for answer in answers] if arguments.top_k > 1 else answers[0].as_dict())
    else:
        show_answers(answers[: arguments.top_k] if answers[0].text else answers)


def index_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=options.name, metavar="PATH", help="documents, or folders of them")
    parser.add_argument("--out", required=True, type=options.path, metavar="FILE", help="the index to build or update")
    parser.add_argument("--model", metavar="M", help="a model with an encoder, to store what it searches by")
    parser.add_argument("--json", action="store_true", help="print what was done, with every name that was left out")
    options.add_encoding(parser)


def index(arguments: argparse.Namespace) -> None:
    """Build an index of files and folders, or bring it up to date."""
    from rcqa_jax.inference.retrieval import encode
    from rcqa_jax.text.encoder import open_encoder

    check_output(arguments.out, arguments.paths)
    for path in () if arguments.out.exists() else arguments.paths:
        Path(path).expanduser().stat()  # A mistyped path leaves no empty index behind.
    encoder = open_encoder(stored_config(check_trained(arguments.model)).model) if arguments.model else None
    with Index(arguments.out) as opened:
        changes = opened.update(arguments.paths, encoding=arguments.encoding, progress=True)
        if encoder:
            encode(store_of(opened), encoder, store_of(opened).without_meaning(encoder.checksum))
        count = len(opened.names())
        if not changes.forgotten:
            refuse_if_empty(opened, arguments.paths)
    if arguments.json:
        options.print_json({"documents": count, **dataclasses.asdict(changes)})
    else:
        done = f"{changes.read:,} read, {changes.unchanged:,} unchanged, {changes.forgotten:,} forgotten"
        print(printable(f"{arguments.out} holds {count:,} document{'s' * (count != 1)}: {done}."))


def serve_arguments(parser: argparse.ArgumentParser) -> None:
    _add_documents(parser)
    parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s; any but loopback needs a token")
    parser.add_argument("--port", type=options.port, default=8000, help="default: %(default)s; 0 takes a free one")
    parser.add_argument(
        "--token", default=os.environ.get(TOKEN_VARIABLE), help=f"what clients must send (default: ${TOKEN_VARIABLE})"
    )


def serve(arguments: argparse.Namespace) -> None:
    """Answer over HTTP, with a page for people and a JSON API for programs."""
    import uvicorn

    from rcqa_jax.inference.asking import Wishes
    from rcqa_jax.server.app import make_app
    from rcqa_jax.server.guard import is_loopback
    from rcqa_jax.server.service import Service

    host, is_v6 = arguments.host, ":" in arguments.host
    if not arguments.token and not is_loopback(host):
        raise InputError(f"--host={host} lets other machines read your documents, so set {TOKEN_VARIABLE} or --token")
    with socket.socket(
        socket.AF_INET6 if is_v6 else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP
    ) as listener:
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host, arguments.port))
        except OSError as error:
            raise InputError(f"cannot listen on {host}, --port={arguments.port}: {error.strerror}") from None
        documents, defaults = _documents(arguments), Wishes(threshold=arguments.threshold, rule=arguments.rule)
        app = make_app(Service(load_models(arguments), documents, defaults), arguments.token)
        listener.listen()
        log.info("Answering at http://%s:%d/", f"[{host}]" if is_v6 else host, listener.getsockname()[1])
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _add_documents(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--file", action="extend", nargs="+", type=options.name, metavar="F", help="documents, or folders of them"
    )
    source.add_argument("--index", type=options.path, metavar="FILE", help="what `rcqa index` made")
    options.add_models(parser, rule="everyday")
    options.add_encoding(parser)
    return source


def _documents(arguments: argparse.Namespace) -> Index | None:
    if arguments.index:
        if not arguments.index.is_file() or not arguments.index.stat().st_size:
            raise InputError(f"there is no index {arguments.index}; `rcqa index PATH... --out FILE` makes one")
        return Index(arguments.index)
    if not arguments.file or arguments.file == ["-"]:
        return None
    opened = Index()
    opened.update(arguments.file, encoding=arguments.encoding, progress=True)
    refuse_if_empty(opened, arguments.file)
    return opened


def _piped(arguments: argparse.Namespace) -> str | Index:
    """Text is a context, as it is. A PDF, a Word file or a web page is a document."""
    if not arguments.file and sys.stdin.isatty():
        raise InputError("there is no text to read: give --context TEXT, --file F or --index FILE, or pipe the text in")
    content = sys.stdin.buffer.read(formats.MAX_TEXT_BYTES + 1)
    try:
        if len(content) > formats.MAX_TEXT_BYTES or not formats.shows_its_format(content):
            return formats.text_of(content, arguments.encoding)
        document = formats.text_of(content, arguments.encoding) if b"<" in content.lstrip()[:4] else content
    except UnreadableError as error:
        raise InputError(f"standard input: {error}") from None
    opened = Index()
    opened.add("standard input", document)
    return opened
