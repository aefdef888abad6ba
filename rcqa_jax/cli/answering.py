"""Commands that answer a dataset's questions with trained models."""

import argparse
import dataclasses
import logging
from typing import TYPE_CHECKING

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.cli.datasets import data_arguments
from rcqa_jax.cli.process import configure_jax
from rcqa_jax.datasets.corpus import Corpus
from rcqa_jax.datasets.examples import require_labels
from rcqa_jax.datasets.predictions import check_destination, write_predictions, write_table
from rcqa_jax.datasets.sources import check_source, load_corpus
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUILTIN
from rcqa_jax.storage.export import GRAPH
from rcqa_jax.storage.load import check_trained
from rcqa_jax.storage.outputs import check_output

if TYPE_CHECKING:
    from rcqa_jax.inference.ensemble import Ensemble

log = logging.getLogger(__name__)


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
    answers = [best.as_dict() for best in models.answer(corpus, arguments.threshold, arguments.rule, progress=True)]
    if arguments.table:
        write_table(arguments.out, corpus.examples, answers)
    else:
        write_predictions(arguments.out, {e.id: answer for e, answer in zip(corpus.examples, answers, strict=True)})
    log.info("Wrote %d predictions to %s.", len(answers), arguments.out)


def evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    data_arguments(parser)
    options.add_models(parser, rule="strict")


def evaluate(arguments: argparse.Namespace) -> None:
    """Answer every question of a dataset, and score the answers."""
    models, corpus = _load_with_data(arguments)
    require_labels(corpus.examples, arguments.data)
    models.warn_of_seen(corpus)

    from tabulate import tabulate

    from rcqa_jax.inference import evaluation

    excerpts, outputs = models.point(corpus, progress=True)
    asked = excerpts, outputs, arguments.threshold, arguments.rule
    scores = evaluation.evaluate(excerpts, models.verdicts(*asked), outputs)
    if len(arguments.model) > 1:
        names = [*arguments.model, f"ensemble ({arguments.ensemble})"]
        results = zip(names, [*models.member_scores(*asked), scores], strict=True)
        table = [[name, *map(result.get, metrics.LABELS)] for name, result in results]
        log.info("%s", tabulate(table, ["model", *metrics.LABELS.values()], floatfmt=".2f"))
    options.print_json(scores)


def load_models(arguments: argparse.Namespace) -> "Ensemble":
    names = arguments.model or [BUILTIN]
    if arguments.backend == "jax" or not all((check_trained(name) / GRAPH).is_file() for name in names):
        configure_jax()

    from rcqa_jax.inference.ensemble import Ensemble

    return Ensemble.load(names, arguments.checkpoint, arguments.ensemble, arguments.trust_code, arguments.backend)


def _load_with_data(arguments: argparse.Namespace) -> tuple["Ensemble", Corpus]:
    check_source(arguments.data, "the data")
    models = load_models(arguments)
    if any(member.config.model.relevance_head for member in models.members):
        other = "everyday, which `ask` uses" if arguments.rule == "strict" else "strict, which SQuAD's scores use"
        log.info("Abstaining by the %s rule. The other is --rule=%s.", arguments.rule, other)
    config = dataclasses.replace(models.config.data, encoding=arguments.encoding)
    return models, load_corpus(arguments.data, "validation", config)
