"""Commands that answer questions with trained models."""

import argparse
import dataclasses
import logging
import sys
from typing import TYPE_CHECKING

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.cli.datasets import data_arguments
from rcqa_jax.cli.process import collect_garbage_seldom, configure_jax
from rcqa_jax.cli.quoting import show_answers
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import require_labels
from rcqa_jax.datasets.predictions import check_destination, write_predictions, write_table
from rcqa_jax.datasets.sources import check_source, load_corpus
from rcqa_jax.documents.folders import MAX_BYTES, MAX_CHARACTERS, Documents, document_text, too_long
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN
from rcqa_jax.storage.outputs import check_output

if TYPE_CHECKING:
    from rcqa_jax.inference.ensemble import Ensemble

log = logging.getLogger(__name__)


def ask_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question", metavar="QUESTION")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--context", metavar="TEXT", help="the text to read; with neither option, standard input is read"
    )
    source.add_argument(
        "--file", action="extend", nargs="+", metavar="F", help="text or Markdown files, or folders of them"
    )
    parser.add_argument("--top-k", type=options.count, default=1, metavar="K", help="how many distinct answers to give")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON; a list of them if K is above 1")
    options.add_models(parser)
    options.add_encoding(parser)


def ask(arguments: argparse.Namespace) -> None:
    """Answer a question about your own text."""
    if not arguments.question.strip():
        raise InputError("the question is empty")
    context = _context(arguments)
    if len(context if isinstance(context, str) else context.context) > MAX_CHARACTERS:
        raise too_long("the text")
    collect_garbage_seldom()
    models = _load(arguments)

    from rcqa_jax.inference import reader

    (answers,) = reader.ask(models, [(arguments.question, context)], arguments.top_k, arguments.threshold)
    if arguments.json:
        options.print_json([answer.as_dict() for answer in answers] if arguments.top_k > 1 else answers[0].as_dict())
    else:
        show_answers(answers, context)


def predict_arguments(parser: argparse.ArgumentParser) -> None:
    evaluate_arguments(parser)
    parser.add_argument(
        "--out",
        required=True,
        type=options.path,
        metavar="FILE",
        help=".json {id: text}, .csv Id,Predicted or .jsonl whole answers",
    )
    parser.add_argument(
        "--table", action="store_true", help="add the question, the expected answer and the score to a .csv"
    )


def predict(arguments: argparse.Namespace) -> None:
    """Write an answer for every question of a dataset."""
    if arguments.table and arguments.out.suffix.lower() != ".csv":
        raise InputError(f"--table writes CSV, so --out={arguments.out} must end in .csv")
    check_output(arguments.out, [arguments.data])
    check_destination(arguments.out)
    models, corpus = _load_with_data(arguments)
    answers = [best.as_dict() for (best,) in models.answer(corpus, threshold=arguments.threshold, progress=True)]
    if arguments.table:
        write_table(arguments.out, corpus.examples, answers)
    else:
        write_predictions(arguments.out, {e.id: answer for e, answer in zip(corpus.examples, answers, strict=True)})
    log.info("Wrote %d predictions to %s.", len(answers), arguments.out)


def evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    data_arguments(parser)
    options.add_models(parser)


def evaluate(arguments: argparse.Namespace) -> None:
    """Answer every question of a dataset, and score the answers."""
    models, corpus = _load_with_data(arguments)
    require_labels(corpus.examples, arguments.data)
    models.warn_of_seen(corpus)

    from tabulate import tabulate

    from rcqa_jax.inference import evaluation

    excerpts, outputs = models.point(corpus, progress=True)
    scores = evaluation.evaluate(excerpts, models.verdicts(excerpts, outputs, arguments.threshold), outputs)
    if len(arguments.model) > 1:
        names = [*arguments.model, f"ensemble ({arguments.ensemble})"]
        results = zip(names, [*models.member_scores(excerpts, outputs, arguments.threshold), scores], strict=True)
        table = [[name, *map(result.get, metrics.LABELS)] for name, result in results]
        log.info("%s", tabulate(table, ["model", *metrics.LABELS.values()], floatfmt=".2f"))
    options.print_json(scores)


def _context(arguments: argparse.Namespace) -> str | Documents:
    if arguments.context is not None:
        return arguments.context
    if arguments.file and arguments.file != ["-"]:
        return Documents.load(arguments.file, arguments.encoding)
    if not arguments.file and sys.stdin.isatty():
        raise InputError("there is no text to read: give --context TEXT or --file F, or pipe the text in")
    return document_text(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input", arguments.encoding)


def _load(arguments: argparse.Namespace) -> "Ensemble":
    configure_jax()

    from rcqa_jax.inference.ensemble import Ensemble

    return Ensemble.load(arguments.model or [BUILTIN], arguments.checkpoint, arguments.ensemble, arguments.trust_code)


def _load_with_data(arguments: argparse.Namespace) -> tuple["Ensemble", Corpus]:
    check_source(arguments.data, "the data")
    models = _load(arguments)
    config = dataclasses.replace(models.config.data, encoding=arguments.encoding)
    return models, load_corpus(arguments.data, "validation", config)
