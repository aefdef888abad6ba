"""Orbax checkpoints of a run: its latest and its best."""

from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rcqa_jax.errors import InputError
from rcqa_jax.storage.run import Run
from rcqa_jax.storage.trained import Trained, reporting_damage


def _merit(metrics: dict[str, float]) -> float:
    return -metrics["error"]


class Checkpoints:
    """Each holds the averaged `weights`, the rest of the training `state`, and its `evaluation`."""

    def __init__(self, run: Run, writable: bool = False) -> None:
        self._run = run
        policies = ocp.checkpoint_managers
        best = policies.BestN(get_metric_fn=_merit, n=1, keep_checkpoints_without_metrics=False)
        options = ocp.CheckpointManagerOptions(
            best_fn=_merit,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            cleanup_tmp_directories=writable,
            create=writable,
        )
        with reporting_damage(run.checkpoints):
            self._manager = ocp.CheckpointManager(run.checkpoints, options=options)

    def close(self) -> None:
        """Waits for the last save, which would otherwise be lost."""
        self._manager.close()

    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def best_step(self) -> int | None:
        """The latest, until one has been evaluated."""
        return self._manager.best_step() or self.latest_step()

    def save(self, step: int, weights: Any, state: Any, evaluation: dict[str, Any], error: float | None) -> None:
        """Returns at once, and writes in the background. The checkpoint with the least `error` is the best."""
        items = ocp.args.Composite(
            weights=ocp.args.StandardSave(weights),
            state=ocp.args.StandardSave(state),
            evaluation=ocp.args.JsonSave(evaluation),
        )
        self._manager.save(step, args=items, metrics=None if error is None else {"error": error})

    def restore(self, step: int, weights: Any, state: Any) -> tuple[Any, Any]:
        """Into the shapes and shardings of the given trees, whichever devices saved it."""
        restored = self._restore(step, weights=ocp.args.StandardRestore(weights), state=ocp.args.StandardRestore(state))
        return restored.weights, restored.state

    def weights(self, step: int) -> Any:
        here = NamedSharding(Mesh(np.array(jax.local_devices()[:1]), ("data",)), PartitionSpec())
        restored = self._restore(step, weights=ocp.args.StandardRestore(fallback_sharding=here))
        return jax.tree.map(np.asarray, restored.weights)

    def evaluation(self, step: int) -> dict[str, Any]:
        return self._restore(step, evaluation=ocp.args.JsonRestore()).evaluation

    def _restore(self, step: int, **items: Any) -> Any:
        self._manager.wait_until_finished()
        with reporting_damage(self._run.checkpoints / str(step)):
            return self._manager.restore(step, args=ocp.args.Composite(**items))


def load_run(run: Run, which: str = "best") -> Trained:
    config = run.manifest().config
    if not run.has_checkpoint():
        raise InputError(f"{run.directory} has no checkpoint yet; train it first")
    checkpoints = Checkpoints(run)
    try:
        step = checkpoints.best_step() if which == "best" else checkpoints.latest_step()
        assert step is not None
        return Trained(config, run.vocabulary(), checkpoints.weights(step), step, checkpoints.evaluation(step))
    finally:
        checkpoints.close()
