"""Commands that make runs or work on them."""

import argparse
import logging
import re
from pathlib import Path

from rcqa_jax.cli import hosts, options
from rcqa_jax.cli.process import configure_jax
from rcqa_jax.config import settings
from rcqa_jax.errors import InputError
from rcqa_jax.storage.outputs import check_output

log = logging.getLogger(__name__)


def train_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, required=False)
    parser.add_argument("--workdir", type=options.path, metavar="DIR", help="the run directory (default: runs/CONFIG)")
    parser.add_argument(
        "--mode", choices=["train", "eval"], default="train", help="eval restores the run and scores it"
    )
    options.add_checkpoint(parser)
    options.add_trust_code(parser)
    hosts.add_arguments(parser)


def train(arguments: argparse.Namespace) -> int:
    """Train a config, resume its run, or with --mode=eval restore the run and score it."""
    from rcqa_jax.config.recipes import load_with_given
    from rcqa_jax.storage.load import refuse_code
    from rcqa_jax.storage.run import Run

    if not arguments.config and not arguments.workdir:
        raise InputError("give --config to start a run, such as --config=rnet:sample, or the --workdir of one")
    run = Run(arguments.workdir or Path("runs", run_name(arguments.config)))
    if arguments.mode == "eval":
        return _evaluate_run(run.directory, arguments)
    if arguments.config:
        config, given = load_with_given(arguments.config, arguments.overrides)
    else:
        config, given = settings.replace(run.manifest().config, arguments.overrides), frozenset(arguments.overrides)
        if not arguments.trust_code:
            refuse_code(config.model.outside_blocks, run.directory)

    from rcqa_jax.training.setup import Request, check_inputs

    request = Request(config, run, given, arguments.trust_code)
    check_inputs(request)  # Training does so too, but only after the seconds that JAX takes to start.
    distributed = hosts.initialize_arguments(arguments)
    configure_jax(None if distributed is not None else config.train.batch_size)
    if distributed is not None:
        hosts.join(distributed, arguments.join_seconds)

    from rcqa_jax.training import loop

    outcome = loop.train(request)
    if log.isEnabledFor(logging.INFO):  # on the lead host
        tuning = {"fine_tuning": outcome.fine_tuning} if outcome.fine_tuning else {}
        options.print_json({**outcome.scores, "step": outcome.best_step, "finished": outcome.is_finished, **tuning})
    return 128 + outcome.signal if outcome.signal else 0


def run_name(config: str) -> str:
    name, _, argument = config.partition(":")
    return "-".join([Path(name).stem, *re.findall(r"\w+", argument)])


def _evaluate_run(directory: Path, arguments: argparse.Namespace) -> int:
    import dataclasses

    from rcqa_jax.datasets.examples import require_labels
    from rcqa_jax.datasets.sources import load_corpus
    from rcqa_jax.storage.run import Run

    run = Run(directory)
    stored = run.manifest().config
    config = settings.replace(stored, arguments.overrides)
    before, after = settings.flatten(stored), settings.flatten(config)
    fixed = [key for key in after if key.startswith("model.") and after[key] != before.get(key)]
    if fixed:
        raise InputError(
            f"{fixed[0]} is {before.get(fixed[0])} in {directory}, and --mode=eval cannot change a trained model"
        )
    source = config.data.eval if "data.eval" in arguments.overrides and config.data.eval else str(run.eval_file)
    corpus = load_corpus(source, "validation", config.data)
    require_labels(corpus.examples, source)
    configure_jax(config.train.batch_size)

    from rcqa_jax.inference.ensemble import Ensemble
    from rcqa_jax.inference.evaluation import evaluate
    from rcqa_jax.storage.load import load_trained

    trained = dataclasses.replace(load_trained(directory, arguments.checkpoint, arguments.trust_code), config=config)
    model = Ensemble([trained])
    model.warn_of_seen(corpus)
    excerpts, outputs = model.point(corpus, progress=True)
    options.print_json({**evaluate(excerpts, model.verdicts(excerpts, outputs), outputs), "step": trained.step})
    return 0


def export_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="DIR", help="a run directory")
    parser.add_argument("--out", required=True, type=options.path, metavar="DIR", help="a new folder")
    parser.add_argument("--without-vectors", action="store_true", help="name the word vectors in place of holding them")
    options.add_trust_code(parser)
    options.add_checkpoint(parser)


def export(arguments: argparse.Namespace) -> None:
    """Write a run's reader to a small folder, to share or to deploy."""
    from rcqa_jax.inference.onnx.convert import with_graph
    from rcqa_jax.storage import export as exports
    from rcqa_jax.storage.load import load_trained

    exports.check_export_destination(arguments.out)
    check_output(arguments.out, is_folder=True)
    trained = load_trained(arguments.run, arguments.checkpoint, trust_code=True)  # Outside blocks are never traced.
    exports.export(with_graph(trained), arguments.out, with_vectors=not arguments.without_vectors)
    size = sum(path.stat().st_size for path in arguments.out.iterdir())
    log.info("Exported step %d to %s (%.1f MB).", trained.step, arguments.out, size / 1e6)


def report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="DIR", help="run directories or exported readers")
    parser.add_argument(
        "--out", type=options.path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.add_argument(
        "--data", metavar="DATA", help="the questions to answer (default: the first run's evaluation set)"
    )
    options.add_checkpoint(parser)
    options.add_trust_code(parser)
    options.add_encoding(parser)
    parser.add_argument(
        "--question", action="append", default=[], metavar="ID_OR_WORDS", help="draw its attention; may be repeated"
    )


def report(arguments: argparse.Namespace) -> None:
    """Write one HTML page that compares runs: curves, scores, calibration, errors and attention."""
    if arguments.out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out={arguments.out} must be an .html file")
    check_output(arguments.out, [arguments.data])
    configure_jax()

    from rcqa_jax.report.page import write_report
    from rcqa_jax.storage.load import load_trained

    models = {run: load_trained(run, arguments.checkpoint, arguments.trust_code) for run in arguments.runs}
    write_report(models, arguments.out, arguments.data, arguments.encoding, arguments.question)
    print(arguments.out)
