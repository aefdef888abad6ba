"""Parses a command line, runs the command, and turns a user's mistake into one message."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence

from rcqa_jax.cli import answering, datasets, documents, runs, sweep
from rcqa_jax.cli.process import configure_logging, printable
from rcqa_jax.errors import DivergedError, DownloadError, InputError

Command = Callable[[argparse.Namespace], int | None]
OVERRIDE = "--config."

COMMANDS: dict[str, tuple[Command, Callable[[argparse.ArgumentParser], None]]] = {
    "ask": (documents.ask, documents.ask_arguments),
    "index": (documents.index, documents.index_arguments),
    "serve": (documents.serve, documents.serve_arguments),
    "train": (runs.train, runs.train_arguments),
    "predict": (answering.predict, answering.predict_arguments),
    "evaluate": (answering.evaluate, answering.evaluate_arguments),
    "score": (datasets.score, datasets.score_arguments),
    "convert": (datasets.convert, datasets.convert_arguments),
    "prepare": (datasets.prepare, datasets.prepare_arguments),
    "sweep": (sweep.sweep, sweep.sweep_arguments),
    "report": (runs.report, runs.report_arguments),
    "export": (runs.export, runs.export_arguments),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="rcqa", description="Recurrent reading comprehension in JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (command, add_arguments) in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        add_arguments(subparser)
        subparser.set_defaults(command=command, name=name)
    return _run(parser, argv)


def script(name: str) -> int:
    """One command as a program of its own."""
    command, add_arguments = COMMANDS[name]
    parser = argparse.ArgumentParser(description=command.__doc__, allow_abbrev=False)
    add_arguments(parser)
    parser.set_defaults(command=command, name=None)
    return _run(parser, None)


def _run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    configure_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # An answer may hold letters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    try:
        remaining, overrides = _split_overrides(sys.argv[1:] if argv is None else argv)
        arguments = parser.parse_args(remaining, argparse.Namespace())
        if overrides and "config" not in arguments:
            raise InputError(f"this command takes no {OVERRIDE}KEY options")
        arguments.overrides = overrides
        return arguments.command(arguments) or 0
    except DownloadError as error:
        program = f"rcqa {arguments.name}" if arguments.name else f"python {parser.prog}"
        return _fail(f"{error}\n{_offline_commands(program, arguments)}", 2)
    except InputError as error:
        return _fail(str(error), 2)
    except DivergedError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--config.KEY=VALUE` and `--config.KEY VALUE`. A key alone means true."""
    remaining, overrides, words = [], {}, list(argv)
    while words:
        word = words.pop(0)
        if not word.startswith(OVERRIDE):
            remaining.append(word)
            continue
        key, equals, value = word.removeprefix(OVERRIDE).partition("=")
        overrides[key] = value if equals else words.pop(0) if words and not words[0].startswith("--") else "true"
    return remaining, overrides


def _offline_commands(program: str, arguments: argparse.Namespace) -> str:
    if not getattr(arguments, "config", None):
        return "Without a network, give a local file or `sample`."
    name, _, argument = arguments.config.partition(":")
    rows = [word for word in argument.split(",") if word and word != "sample"]
    return (
        "Without a network, run on the bundled sample:\n"
        f"  {program} --config={name}:{','.join([*rows, 'sample'])}\n"
        "or on local files, with the bundled vectors:\n"
        f"  {program} --config={arguments.config} --config.data.train=train-v2.0.json "
        "--config.data.eval=dev-v2.0.json --config.data.vectors=builtin"
    )


def _fail(message: str, status: int) -> int:
    print("error:", printable(message, keep="\n"), file=sys.stderr)
    return status
