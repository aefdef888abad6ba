"""Joining the other hosts of a run."""

import argparse
import logging
import os
import socket
import sys
import threading
from typing import Any
from urllib.parse import urlsplit

from rcqa_jax.cli import options
from rcqa_jax.errors import InputError

_WAY_OUT = "name them with --coordinator, --hosts and --host-id, and start the same command on each"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    hosts = parser.add_argument_group("several hosts")
    hosts.add_argument("--distributed", action="store_true", help="find the hosts of a TPU pod, Slurm or Open MPI job")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="or name host 0 yourself, with the next two")
    hosts.add_argument("--hosts", type=options.count, metavar="N")
    hosts.add_argument("--host-id", type=int, metavar="I")
    hosts.add_argument("--join-seconds", type=options.count, default=240, metavar="S", help="to wait (default: 240)")


def initialize_arguments(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """For `jax.distributed.initialize`, or None on one host."""
    given = arguments.coordinator, arguments.hosts, arguments.host_id
    if given == (None, None, None):
        # JAX would give each process one GPU. No ids leaves it all of them.
        return ({"local_device_ids": []} if _is_alone_on_its_host() else {}) if arguments.distributed else None
    if None in given or not 0 <= arguments.host_id < arguments.hosts:
        raise InputError("--coordinator, --hosts=N and --host-id go together, with ids from 0 to N - 1")
    try:
        address = urlsplit(f"//{arguments.coordinator}")
        if not address.hostname or not address.port:
            raise ValueError
    except ValueError:
        raise InputError(f"--coordinator={arguments.coordinator} must be HOST:PORT") from None
    # A host's own name often resolves to loopback on that host, so only an address that says so is bound as given.
    is_loopback = address.hostname in ("localhost", "::1") or address.hostname.startswith("127.")
    return {
        "coordinator_address": arguments.coordinator,
        "coordinator_bind_address": arguments.coordinator if is_loopback else None,
        "num_processes": arguments.hosts,
        "process_id": arguments.host_id,
        "cluster_detection_method": "deactivate",
    }


def join(initialize: dict[str, Any], seconds: int) -> None:
    import jax

    # Gloo greets on standard output, which is for results.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def give_up() -> None:
        place = f" at {initialize['coordinator_address']}" if "coordinator_address" in initialize else ""
        print(
            f"error: could not join the other hosts{place} in {seconds} seconds; {_WAY_OUT}",
            file=sys.stderr,
            flush=True,
        )
        os._exit(2)

    # At its own time limit, JAX aborts the process.
    watchdog = threading.Timer(seconds, give_up)
    watchdog.start()
    try:
        if initialize.get("process_id") == 0:  # A port in use would crash it too.
            host, _, port = (initialize["coordinator_bind_address"] or initialize["coordinator_address"]).rpartition(
                ":"
            )
            socket.create_server((host if host.startswith("127.") else "localhost", int(port))).close()
        jax.distributed.initialize(**initialize, initialization_timeout=seconds + 60)
    except (ValueError, RuntimeError, OSError) as error:
        raise InputError(f"could not join the other hosts ({error}); {_WAY_OUT}") from None
    finally:
        watchdog.cancel()
    if jax.process_index():
        logging.getLogger("rcqa_jax").setLevel(logging.WARNING)


def _is_alone_on_its_host() -> bool:
    if "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return False
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in os.environ:
        return os.environ["OMPI_COMM_WORLD_LOCAL_SIZE"] == "1"
    return "SLURM_NTASKS" in os.environ and os.environ["SLURM_NTASKS"] == os.environ.get("SLURM_STEP_NUM_NODES")
