"""All that comes before the first step: the checks, quick ones first, then the data and the run directory."""

import dataclasses
import logging
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rcqa_jax.batch import Lesson, Words
from rcqa_jax.config import Config, settings
from rcqa_jax.datasets.augment import augmented
from rcqa_jax.datasets.describe import describe_rows
from rcqa_jax.datasets.features import RowFeatures, stored_features
from rcqa_jax.datasets.rows import Rows, training_rows
from rcqa_jax.datasets.sources import check_source, is_named, load_splits
from rcqa_jax.errors import InputError
from rcqa_jax.files import BUNDLED_READERS
from rcqa_jax.inference.excerpts import Excerpts
from rcqa_jax.storage import seen
from rcqa_jax.storage.load import check_trained, load_trained, refuse_code, stored_config
from rcqa_jax.storage.run import Manifest, Run
from rcqa_jax.storage.trained import Trained
from rcqa_jax.text.encoder import open_encoder
from rcqa_jax.text.vectors import check_vectors, is_vector_file
from rcqa_jax.text.vocabulary import Vocabulary
from rcqa_jax.training.lessons import lessons

EXAMPLES_BETWEEN_EVALUATIONS = 50_000
MAY_CHANGE_ON_RESUME = tuple(
    f"train.{name}" for name in ("epochs", "max_steps", "max_minutes", "eval_every", "checkpoint_every", "log_every")
)
# Model settings that leave the weights' shapes and meaning alone, and so stay free in fine-tuning.
_NOT_ARCHITECTURE = ("model.dropout", "model.dropout_per_sequence", "model.dtype", "model.answerability_weight")
# Parts that a trained model may gain in fine-tuning.
_MAY_BE_ADDED = ("model.encoder", "model.relevance_head")
_FILLED_IN = ("model.encoder_size", "model.encoder_sha256")
_INHERITED_UNLESS_SET = ("data.tokens", "decode.abstain", "decode.min_answerable_f1", "decode.search_temperature")
# Bundled configs set these, and runs that the same configs started without them must still go on.
_KEPT_FROM_STORED = ("model.character_scale", "model.question_null", "data.tokens")
# The earlier and the present values of configs/finetune.py, for the same reason.
_FINE_TUNING_CHANGES = {"optimizer.learning_rate": (5e-4, 1e-4), "model.dropout": (0.2, 0.1)}

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Request:
    config: Config
    run: Run
    # The keys that were set on purpose. Any other that is at its default may be inherited from `train.init_from`.
    given: frozenset[str] = frozenset()
    # Whether a stored model may import blocks that the config itself does not name.
    trust_code: bool = False


@dataclasses.dataclass(frozen=True)
class Job:
    manifest: Manifest
    vocabulary: Vocabulary
    rows: Rows
    words: Words
    evaluation: Excerpts
    steps: int
    eval_every: int
    is_resumed: bool
    parent: Trained | None  # from `train.init_from`, until the run has its own checkpoint
    seen: np.ndarray
    lessons: Lesson | None
    features: Callable[[int], RowFeatures] | None


def check_inputs(request: Request) -> None:
    """What can be refused without reading any data."""
    config, run = request.config, request.run
    source, inherited = config.train.init_from, list[str]()
    if run.has_checkpoint():
        _check_same_run(_on_resume(request), run)
        source, inherited = str(run.directory), run.manifest().config.model.outside_blocks
    elif source:
        inherited = _inheriting(stored_config(check_trained(source, "train.init_from")), request).model.outside_blocks
    else:
        check_vectors(config.data.vectors)
    if source and not request.trust_code:
        refuse_code([block for block in inherited if block not in config.model.outside_blocks], source)
    check_source(config.data.train, "data.train")
    for extra in config.data.extra_train:
        check_source(extra, "data.extra_train")
    if config.data.eval:
        check_source(config.data.eval, "data.eval")


def prepare(request: Request) -> Job:
    """Reads the data. It writes nothing to the run directory."""
    config, run = request.config, request.run
    is_resumed, source, asked = run.has_checkpoint(), None, settings.flatten(config)
    if is_resumed:
        config = _on_resume(request)
    elif config.train.init_from:
        source = load_trained(config.train.init_from, trust_code=True)  # check_inputs has seen to that.
        config = _inheriting(source.config, request)
    for key in (*_KEPT_FROM_STORED, *_FINE_TUNING_CHANGES):
        if asked[key] not in (kept := settings.flatten(config)[key], settings.flatten(Config())[key]):
            log.info("%s stays %s, as in the stored model.", key, kept)

    if encoder := open_encoder(config.model):
        config = settings.replace(config, dict(zip(_FILLED_IN, (encoder.size, encoder.checksum), strict=True)))

    training, evaluation = load_splits(config.data)
    identities = {**_names(config), "data.train": training.fingerprint, "data.eval": evaluation.fingerprint}
    if is_resumed:
        _refuse(
            run,
            [f"{key} has other content" for key, old in run.manifest().identities.items() if identities[key] != old],
        )
    trained_on = np.union1d(seen.digests(training.examples), source.seen if source else seen.NOTHING)
    if overlap := np.isin(seen.digests(evaluation.examples), trained_on).sum():
        log.warning(
            "%d of the %d evaluation questions are trained on, so its scores flatter.", overlap, len(evaluation)
        )
    questions, training = len(training), augmented(training, config.data, config.seed)
    rows, dropped = training_rows(training, config.data)
    summary = describe_rows(len(rows), questions, dropped)
    if not len(rows):
        raise InputError(f"{config.data.train} leaves nothing to train on. {summary}")
    log.info("%s", summary)
    excerpts = Excerpts.choose(evaluation, config.decode)
    vocabulary = (
        run.vocabulary() if is_resumed else source.vocabulary if source else Vocabulary.build(training.words, config)
    )

    epoch = math.ceil(len(rows) / config.train.batch_size)
    steps = config.train.max_steps or config.train.epochs * epoch
    return Job(
        manifest=Manifest(_with_absolute_paths(config), run.manifest().horizon if is_resumed else steps, identities),
        vocabulary=vocabulary,
        rows=rows,
        words=vocabulary.describe(training.words),
        evaluation=excerpts,
        steps=steps,
        eval_every=config.train.eval_every
        or min(math.ceil(EXAMPLES_BETWEEN_EVALUATIONS / config.train.batch_size), epoch),
        is_resumed=is_resumed,
        parent=source,
        seen=trained_on,
        lessons=lessons(training, questions, rows, config),
        features=stored_features(encoder, training, rows) if encoder else None,
    )


def _on_resume(request: Request) -> Config:
    """A fine-tuning run has its own copy of what it started from, which may be gone by now."""
    stored, config = request.run.manifest().config, request.config
    if config.train.init_from and stored.train.init_from:
        config = _inheriting(stored, request)
    old, new = settings.flatten(stored), settings.flatten(config)
    outdated = [
        key for key, values in _FINE_TUNING_CHANGES.items() if stored.train.init_from and (old[key], new[key]) == values
    ]
    return settings.replace(config, {key: old[key] for key in (*_KEPT_FROM_STORED, *_FILLED_IN, *outdated)})


def _inheriting(source: Config, request: Request) -> Config:
    """The architecture is the source's. So are the tokens and the rule for abstaining, unless they are set."""
    theirs, ours, defaults = map(settings.flatten, (source, request.config, Config()))

    def is_set(key: str) -> bool:
        return key in ours and (key in request.given or ours[key] != defaults.get(key))

    fixed = [key for key in ours | theirs if key.startswith("model.") and key not in _NOT_ARCHITECTURE]
    fixed = [key for key in fixed if key not in _MAY_BE_ADDED or theirs[key] or not is_set(key)]
    ours["model.encoder"] = settings.flatten(_with_absolute_paths(request.config))["model.encoder"]
    for key in (*fixed, "data.language"):
        if is_set(key) and ours[key] != theirs.get(key) and key not in _KEPT_FROM_STORED:
            raise InputError(
                f"{key}={ours[key]} differs from the {theirs.get(key)} of train.init_from, which fixes the "
                "architecture; leave it out, as configs/finetune.py does"
            )
    inherited = *fixed, "data.language", "data.vectors", *(key for key in _INHERITED_UNLESS_SET if not is_set(key))
    # Released runs took the default here, so only a model with an everyday rule passes it on.
    if source.model.relevance_head and not is_set("decode.max_answer_tokens"):
        inherited += ("decode.max_answer_tokens",)
    return settings.replace(request.config, {key: theirs[key] for key in inherited if key in theirs})


def _check_same_run(config: Config, run: Run) -> None:
    stored = run.manifest().config
    old, new = ({**settings.flatten(each), **_names(each)} for each in (stored, config))
    # A namesake is another file, unless the first is gone from its place.
    there, here = (settings.flatten(each) for each in (stored, _with_absolute_paths(config)))
    for key in _names(stored):
        if there[key] and Path(there[key]).is_absolute() and Path(there[key]).exists():
            old[key], new[key] = there[key], here[key]
    known_by_content = "data.train", "data.extra_train", "data.eval", "model.encoder" * bool(stored.model.encoder)
    fixed = [key for key in old | new if key not in (*MAY_CHANGE_ON_RESUME, *known_by_content)]
    changed = [key for key in fixed if old.get(key) != new.get(key)]
    _refuse(run, [f"{key} is {old.get(key)} there and {new.get(key)} here" for key in changed])


def _refuse(run: Run, differences: list[str]) -> None:
    if differences:
        raise InputError(
            f"{run.directory} holds a run with a different config: {'; '.join(differences)}. Only a run's length and "
            "its intervals may change when it resumes; choose another --workdir for a new run"
        )


def _names(config: Config) -> dict[str, str | None]:
    """The vectors and the starting point are copied into the run, so they may move if they keep their names."""
    values = settings.flatten(_with_absolute_paths(config))
    return {key: values[key] and Path(values[key]).name for key in ("data.vectors", "train.init_from")}


def _with_absolute_paths(config: Config) -> Config:
    values = settings.flatten(config)
    is_path = {
        "data.train": not is_named(config.data.train),
        "data.eval": not is_named(config.data.eval or ""),
        "data.vectors": is_vector_file(config.data.vectors) and not config.train.init_from,
        "train.init_from": config.train.init_from not in BUNDLED_READERS,
        "model.encoder": Path(config.model.encoder or "").expanduser().is_dir(),
    }
    paths = {key: values[key] for key in is_path if values[key] and is_path[key]}
    extras = tuple(each if is_named(each) else _absolute(each) for each in config.data.extra_train)
    return settings.replace(
        config, {"data.extra_train": extras} | {key: _absolute(path) for key, path in paths.items()}
    )


def _absolute(path: str) -> str:
    return str(Path(path).expanduser().resolve())
