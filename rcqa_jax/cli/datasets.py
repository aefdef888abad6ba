"""Commands about data alone."""

import argparse
import dataclasses

from rcqa_jax import metrics
from rcqa_jax.cli import options
from rcqa_jax.datasets.examples import require_labels
from rcqa_jax.datasets.formats import LAYOUTS
from rcqa_jax.datasets.formats.records import to_squad
from rcqa_jax.datasets.predictions import read_predictions
from rcqa_jax.datasets.sources import load_examples, load_splits
from rcqa_jax.errors import InputError, first_few
from rcqa_jax.storage.outputs import check_output


def data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=f"{LAYOUTS}; a prepared dataset; `sample`; or tfds:squad/v2.0")
    options.add_encoding(parser)


def convert_arguments(parser: argparse.ArgumentParser) -> None:
    data_arguments(parser)
    parser.add_argument("--renumber", action="store_true", help="add -2, -3 and so on to an id that has come before")


def convert(arguments: argparse.Namespace) -> None:
    """Print a dataset as SQuAD 2.0 JSON, to see how it was understood."""
    options.print_json(
        to_squad(load_examples(arguments.data, encoding=arguments.encoding, renumber=arguments.renumber))
    )


def score_arguments(parser: argparse.ArgumentParser) -> None:
    data_arguments(parser)
    parser.add_argument("predictions", metavar="PREDICTIONS", type=options.path, help="a .json, .csv or .jsonl file")


def score(arguments: argparse.Namespace) -> None:
    """Score a file of predictions as SQuAD's official script does."""
    examples = load_examples(arguments.data, encoding=arguments.encoding)
    require_labels(examples, arguments.data)
    predictions = read_predictions(arguments.predictions)
    if missing := [example.id for example in examples if example.id not in predictions]:
        raise InputError(
            f"{arguments.predictions} has no prediction for {len(missing)} of the {len(examples)} questions of "
            f'{arguments.data} ({first_few(missing)}); each needs one, "" for no answer'
        )
    options.print_json(metrics.score(examples, predictions))


def prepare_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument(
        "--out", type=options.path, metavar="DIR", help="also write train.npz and eval.npz, to copy elsewhere"
    )


def prepare(arguments: argparse.Namespace) -> None:
    """Tokenise and cache a config's data, and describe it."""
    from rcqa_jax.config.recipes import load_config
    from rcqa_jax.datasets.augment import augmented
    from rcqa_jax.datasets.describe import describe, describe_rows
    from rcqa_jax.datasets.rows import training_rows
    from rcqa_jax.storage.load import load_trained
    from rcqa_jax.text.vectors import check_vectors, load_vectors

    whole = load_config(arguments.config, arguments.overrides)
    config, source = whole.data, None
    if arguments.out:
        check_output(arguments.out, is_folder=True)
        for name in ("train", "eval") if arguments.out.is_dir() else ():
            check_output(arguments.out / f"{name}.npz", [config.train, config.eval])
    if whole.train.init_from:  # It brings its own language and vectors.
        source = load_trained(whole.train.init_from, trust_code=True)  # Nothing here runs the network.
        config = dataclasses.replace(config, language=source.config.data.language)
    else:
        check_vectors(config.vectors)
    training, evaluation = load_splits(config)
    splits = {"train": training, "eval": evaluation}
    rows, dropped = training_rows(augmented(training, config, whole.seed), config)
    vectors = (
        source.vocabulary.vectors if source else load_vectors(config.vectors, training.words, config.frequent_words)
    )
    print(describe(splits, vectors))
    print(f"\n{describe_rows(len(rows), len(training), dropped)}")
    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
        for name, corpus in splits.items():
            path = arguments.out / f"{name}.npz"
            corpus.save(path)
            print(f"--config.data.{name}={path}  ({path.stat().st_size / 1e6:.1f} MB)")
