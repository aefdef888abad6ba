import contextlib
import io
import os
from typing import NamedTuple

import hypothesis
import pytest

# Tests run tiny models, so compiling is nearly all of their time, and unoptimised code compiles in half of it.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One cache for all workers and the processes they start, so that each program is compiled once."""
    import jax

    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    os.environ["RCQA_CACHE"] = str(cache)
    jax.config.update("jax_compilation_cache_dir", str(cache / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture
def exact_products(monkeypatch):
    """For runs that must agree closely although they add in another order. Rounding would magnify the difference."""
    from rcqa_jax.ops import paths

    monkeypatch.setenv(paths.VARIABLE, paths.current())
    with paths.using(paths.current()):  # A step that was traced before must be traced again.
        yield


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run_rcqa(*arguments):
    from rcqa_jax.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as error:
            status = error.code
    return Result(status, out.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def rcqa():
    """Runs the command in this process."""
    return run_rcqa


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run of the tiny model, which knows the answers of clean.json. Tests must not change it."""
    from tests.helpers import TINY

    workdir = tmp_path_factory.mktemp("trained") / "run"
    result = run_rcqa("train", *TINY, f"--workdir={workdir}")
    assert result.status == 0, result.err
    return workdir
