"""Trains a run from its start, or from its latest checkpoint."""

import contextlib
import dataclasses
import logging
import time
from typing import Any, NamedTuple

import jax
import numpy as np
from clu import parameter_overview
from flax.traverse_util import flatten_dict, unflatten_dict

from rcqa_jax import files
from rcqa_jax.datasets.features import with_features
from rcqa_jax.datasets.pipeline import training_batches
from rcqa_jax.datasets.plan import TrainingPlan
from rcqa_jax.errors import DivergedError
from rcqa_jax.inference.calibration import Calibration
from rcqa_jax.inference.ensemble import EVERYDAY, member_verdicts
from rcqa_jax.inference.evaluation import evaluate, question_f1s, raw_outcomes
from rcqa_jax.inference.scorer import Scorer
from rcqa_jax.model.network import Network, check_params, initial_params
from rcqa_jax.ops import paths
from rcqa_jax.storage.checkpoints import Checkpoints
from rcqa_jax.storage.run import Run, claimed, reporting_a_full_disk
from rcqa_jax.storage.selection import selection_error
from rcqa_jax.training.devices import Devices, to_host
from rcqa_jax.training.lessons import with_lesson
from rcqa_jax.training.logs import Logs
from rcqa_jax.training.setup import Job, Request, check_inputs, prepare
from rcqa_jax.training.step import Learner, StepMetrics, TrainState
from rcqa_jax.training.stopping import Stop
from rcqa_jax.training.verdict import of_run

# Several hosts must agree to stop, which is not worth a round trip at every step.
STEPS_BETWEEN_POLLS = 10

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    is_finished: bool
    signal: int  # that stopped the run, or 0
    best_step: int | None
    scores: dict[str, float]  # of the best checkpoint; empty until one has been evaluated
    fine_tuning: dict[str, object] | None  # the verdict, once it has finished


def train(request: Request) -> Outcome:
    config, run = request.config, request.run
    stop, devices = Stop(config.train.max_minutes), Devices(config.train)
    check_inputs(request)
    if config.model.outside_blocks:  # Their mistakes are found before the data is read.
        jax.eval_shape(lambda: initial_params(Network(config.model, alphabet_size=2), jax.random.key(0), 1))
    log.info("Kernels: %s.", paths.describe(config.model.dtype))
    with reporting_a_full_disk(run), contextlib.ExitStack() as stack:
        if devices.is_lead:
            stack.enter_context(claimed(run.directory))
        job = prepare(request)
        devices.barrier("prepared")
        if devices.is_lead:
            run.write_manifest(job.manifest)
            if not job.is_resumed:
                run.write_data(job.vocabulary, job.evaluation.corpus, job.seen)
        stack.enter_context(stop.catching_signals())
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(run, writable=True)))
        saved = checkpoints.latest_step()
        if (saved or 0) < job.steps:
            with contextlib.closing(Logs(run, saved or 0, job.steps, devices.is_lead)) as logs:
                Loop(job, run, devices, checkpoints, logs, stop).run(saved)

        last_step, best_step = checkpoints.latest_step() or 0, checkpoints.best_step()
        scores = {} if best_step is None else checkpoints.evaluation(best_step).get("scores", {})
        if last_step < job.steps:
            log.info("Stopped and saved at step %d of %d. The same command resumes.", last_step, job.steps)
            return Outcome(False, stop.signal, best_step, scores, None)
        log.info("%s is finished at step %d; its best checkpoint is step %s.", run.directory, last_step, best_step)
    return Outcome(True, stop.signal, best_step, scores, of_run(run, job.evaluation))


class Loop:
    def __init__(self, job: Job, run: Run, devices: Devices, checkpoints: Checkpoints, logs: Logs, stop: Stop) -> None:
        self.job, self.devices, self.checkpoints, self.logs, self.stop = job, devices, checkpoints, logs, stop
        self._run = run
        inherited = job.parent.evaluation if job.parent else run.start()
        self._kept_calibration = inherited.get("calibration", {})
        # It is fitted to real questions about whole folders, which an evaluation set is not.
        self._everyday = {EVERYDAY: inherited[EVERYDAY]} if EVERYDAY in inherited else {}
        self.config = config = job.manifest.config
        self.learner = Learner(
            Network(config.model, job.vocabulary.alphabet_size), config.optimizer, job.manifest.horizon
        )
        self.plan = TrainingPlan(job.rows, config.train.batch_size, config.train.buckets, config.seed, devices.count)
        self._vector_size = job.vocabulary.vectors.table.shape[1]
        # The latest step, which may still be running: its number, its metrics, and whether it had to be compiled.
        self._in_flight: tuple[int, StepMetrics, bool] | None = None
        self._clock = time.perf_counter()

    def run(self, saved_step: int | None) -> None:
        job, devices, intervals, first_step = self.job, self.devices, self.config.train, saved_step or 0
        state = self._new_state() if saved_step is None else self._restored_state(saved_step)
        if job.parent and not self._evaluate_and_save(0, state):  # The starting weights may turn out the best.
            return
        log.info("Step %d of %d, at %d an epoch, on %s.", first_step, job.steps, self.plan.steps_per_epoch, devices)
        vectors = devices.replicate((job.vocabulary.vectors.table, job.vocabulary.vectors.scales))
        take_step, shapes = devices.compile(self.learner), set()
        batches = training_batches(job.rows, job.words, self.plan.between(first_step, job.steps, devices.local_share))

        for step, batch in enumerate(batches, first_step + 1):
            if job.lessons:
                batch = with_lesson(batch, job.lessons)
            if job.features:
                batch = batch._replace(inputs=with_features(batch.inputs, job.features))
            shape = tuple(array.shape for array in jax.tree.leaves(batch))
            if is_new := shape not in shapes:
                shapes.add(shape)
                self._finish_step()
                self.logs.note("compiling")
            before = state
            state, measured = take_step(state, vectors, devices.shard(batch))
            self.logs.note("training")
            self._finish_step()  # the one before, so that the devices never wait for the host
            self._in_flight = step, measured, is_new

            if step % job.eval_every == 0 or step == job.steps:
                self._finish_step()
                evaluated = self._evaluate_and_save(step, state)
                if evaluated is None:
                    # Resuming from the step before repeats this evaluation, and so stays exact.
                    return self._save(step - 1, before)
                state = evaluated
            elif step % intervals.checkpoint_every == 0:
                self._save(step, state)
            if self._must_stop(step):
                return self._save(step, state)

    def _new_state(self) -> TrainState:
        weights_key, dropout_key = np.asarray(jax.random.split(jax.random.PRNGKey(self.config.seed)))
        parent, model = self.job.parent, self.config.model
        params = parent.params if parent else self._initial_params(weights_key)
        if parent and (model.encoder_size, model.relevance_head) != (
            parent.config.model.encoder_size,
            parent.config.model.relevance_head,
        ):
            params = unflatten_dict(flatten_dict(self._initial_params(weights_key)) | flatten_dict(params))
        check_params(self.learner.network, params, self._vector_size)
        if self.devices.is_lead:
            self._run.parameters_file.write_text(parameter_overview.get_parameter_overview(params, include_stats=False))
        log.info(
            "%s parameters, listed in %s.",
            f"{parameter_overview.count_parameters(params):,.0f}",
            self._run.parameters_file,
        )
        return self.devices.replicate(jax.jit(self.learner.initial_state)(params, dropout_key))

    def _restored_state(self, step: int) -> TrainState:
        if self.config.model.outside_blocks:
            check_params(self.learner.network, self.checkpoints.weights(step), self._vector_size)
        shapes = jax.eval_shape(
            lambda key: self.learner.initial_state(self._initial_params(key), key), jax.random.PRNGKey(0)
        )
        like = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self.devices.everywhere), shapes)
        averaged, rest = self.checkpoints.restore(step, *_checkpoint_items(like))
        return TrainState(averaged=averaged, **rest)

    def _initial_params(self, key: jax.Array) -> Any:
        return initial_params(self.learner.network, key, self._vector_size)

    def _finish_step(self) -> None:
        """Waits for the step in flight, checks it and logs it."""
        if self._in_flight is None:
            return
        (step, measured, was_compiled), self._in_flight = self._in_flight, None
        measured = to_host(measured)
        for name, metric in vars(measured).items():
            if not np.isfinite(jax.tree.leaves(metric)).all():
                raise self._diverged(step, name.replace("_", " "))
        now = time.perf_counter()
        self.logs.add(step, measured, self.config.train.batch_size, None if was_compiled else now - self._clock)
        self._clock = now
        if step % self.config.train.log_every == 0 or step == self.job.steps:
            self.logs.flush(step)

    def _evaluate_and_save(self, step: int, state: TrainState) -> TrainState | None:
        """The state with its plateau updated, or None if a signal came first."""
        self.logs.note("evaluating")
        excerpts, decode = self.job.evaluation, self.config.decode
        spans = {}
        for row, scored in Scorer(self.config.model, self.job.vocabulary, to_host(state.averaged)).stream(excerpts):
            if self.stop.signal and self.devices.hosts == 1:
                return None
            spans[row] = scored
        outputs = [spans[row] for row in range(len(spans))]
        if not np.isfinite([start[0] + end[0] for start, end, _ in outputs]).all():
            raise self._diverged(step, "evaluation")
        outcomes = raw_outcomes(excerpts, outputs)
        calibration = Calibration(**self._kept_calibration)
        if step:
            calibration = Calibration.fit(outcomes, decode.min_answerable_f1, kept=calibration)
        elif self.devices.is_lead:
            f1s = question_f1s(excerpts.corpus, member_verdicts(excerpts, outputs, decode.abstain, calibration))
            start = {"calibration": self._kept_calibration, **self._everyday, "f1s": f1s.tolist()}
            files.write_json(self._run.start_file, start, None)
        scores = evaluate(excerpts, member_verdicts(excerpts, outputs, decode.abstain, calibration), [outputs])
        self.logs.evaluated(step, scores)

        error = self.devices.largest(selection_error(scores))
        # Only scheduled evaluations count, so that a finished run that is extended equals one that never stopped.
        if step and step % self.job.eval_every == 0:
            state = self.devices.replicate(self.learner.after_evaluation(to_host(state), error))
        self._save(
            step, state, {"scores": scores, "calibration": dataclasses.asdict(calibration), **self._everyday}, error
        )
        return state

    def _save(
        self, step: int, state: TrainState, evaluation: dict[str, Any] | None = None, error: float | None = None
    ) -> None:
        self._finish_step()  # Weights that are not finite must never replace good ones.
        if step > (self.checkpoints.latest_step() or 0) or (not step and evaluation):
            self.checkpoints.save(step, *_checkpoint_items(state), evaluation or {}, error)
        if evaluation:
            self._clock = time.perf_counter()

    def _must_stop(self, step: int) -> bool:
        if self.devices.hosts > 1 and step % STEPS_BETWEEN_POLLS:
            return False
        return bool(self.devices.largest(bool(self.stop.signal) or self.stop.is_out_of_time()))

    def _diverged(self, step: int, what: str) -> DivergedError:
        saved = self.checkpoints.latest_step()
        kept = f"Its checkpoints, up to step {saved}, are kept" if saved is not None else "Nothing had been saved"
        return DivergedError(
            f"the {what} is not finite at step {step}, so the run has stopped. {kept}. "
            "Try a new run with a lower optimizer.learning_rate"
        )


def _checkpoint_items(state: TrainState) -> tuple[Any, dict[str, Any]]:
    rest = state._asdict()
    return rest.pop("averaged"), rest
