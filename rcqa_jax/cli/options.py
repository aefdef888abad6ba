"""Options that several commands share, and the way that results are printed."""

import argparse
import json
import re
from pathlib import Path
from typing import Any


def add_config(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--config",
        required=required,
        metavar="NAME_OR_FILE[:ARGUMENT]",
        help="such as rnet, configs/rnet.py or rnet:sample; --config.KEY=VALUE overrides any setting",
    )


def add_checkpoint(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--checkpoint", choices=["best", "latest"], default="best", help="of a run (default: best)")


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust-code", action="store_true", help="let a stored model import the blocks that it names")


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", default="utf-8", help="of tables and text files (default: utf-8)")


def add_models(parser: argparse.ArgumentParser, rule: str) -> None:
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="DIR",
        help="builtin (the default), a run or an export; repeat for an ensemble",
    )
    add_checkpoint(parser)
    add_trust_code(parser)
    parser.add_argument(
        "--ensemble",
        choices=["average", "poster", "vote"],
        default="average",
        help="how members combine (default: average)",
    )
    parser.add_argument(
        "--threshold",
        type=probability,
        metavar="P",
        help="abstain where no_answer_probability is above P; 1 always answers",
    )
    parser.add_argument(
        "--rule",
        choices=["everyday", "strict"],
        default=rule,
        help="everyday declines irrelevant passages, and strict near misses too (default: %(default)s)",
    )
    parser.add_argument(
        "--backend", choices=["auto", "onnx", "jax"], default="auto", help="auto runs an export in ONNX Runtime"
    )


def path(text: str) -> Path:
    """A shell leaves the ~ of `--out=~/x` alone."""
    if re.match(r"\w\w+://", text):
        raise argparse.ArgumentTypeError(
            f"{text} is a URL, and only local paths work; mount it, or copy to it afterwards"
        )
    return Path(text).expanduser()


def name(text: str) -> str:
    """An unset shell variable must not stand for the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("a path is empty")
    return text


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be between 0 and 1, not {text}")
    return float(text)


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise argparse.ArgumentTypeError(f"must be between 0 and 65535, not {text}")
    return int(text)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2), flush=True)
