"""Every setting, with its default and its meaning. The defaults are the baseline that both papers start from."""

import dataclasses
import re
from typing import Annotated, Literal

from rcqa_jax.config.settings import Bound, Options
from rcqa_jax.errors import InputError

BLOCKS = ("bidaf", "gated", "self_matching")

_OUTSIDE_BLOCK = re.compile(r"(?!\d)\w+(\.\w+)*:\w+(\.\w+)*")

Count = Annotated[int, Bound(lambda value: value >= 1, "at least 1")]
Natural = Annotated[int, Bound(lambda value: 0 <= value < 2**32, "between 0 and 4294967295")]
Positive = Annotated[float, Bound(lambda value: value > 0, "above 0")]
Fraction = Annotated[float, Bound(lambda value: 0 <= value < 1, "at least 0 and below 1")]
Share = Annotated[float, Bound(lambda value: 0 < value < 1, "above 0 and below 1")]
Percent = Annotated[float, Bound(lambda value: 0 <= value <= 100, "between 0 and 100")]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


@dataclasses.dataclass(frozen=True)
class DataConfig:
    # A file, a prepared dataset, `tfds:squad/v2.0` or `sample`.
    train: str = "tfds:squad/v2.0"
    # Further files to train on. One that is named twice counts twice.
    extra_train: tuple[str, ...] = ()
    # The same kinds as `train`. None takes the evaluation split of TFDS or the sample, or else holds out documents.
    eval: str | None = None
    # The share of the training documents held out when there is nothing else to evaluate on.
    holdout: Share = 0.1
    # The text encoding of CSV and TSV files.
    encoding: str = "utf-8"
    # The code of spaCy's tokeniser.
    language: str = "en"
    # `plain` is spaCy's tokens, as in the papers. `clean` first undoes ligatures, hyphenation, footnote marks and the
    # like, and splits at dashes. Asking about your own text always does all but the last.
    tokens: Literal["plain", "clean"] = "plain"
    # `builtin`, `glove.840B.300d`, a GloVe, word2vec or fastText text file, or `spacy:NAME_OR_DIR`.
    vectors: str = "glove.840B.300d"
    # How many of the vectors' first words are kept beside those of the training set, so that new text is understood.
    frequent_words: Natural = 100_000
    # Training limits. A longer question or answer is dropped and counted.
    max_context_tokens: Count = 400
    max_question_tokens: Count = 50
    max_answer_tokens: Count = 30
    # What training does with a longer context. `auto` drops, as the papers do, unless that loses 1% of the questions.
    long_contexts: Literal["auto", "drop", "window"] = "auto"
    # The share of answerable questions that also train as unanswerable, against a context without their answer.
    negatives: Fraction = 0.0
    # The share of training questions that are lower-cased and lose their question mark.
    casual_questions: Fraction = 0.0
    # The share of answerable questions that are asked again of a few sentences: once with their answer, once without.
    cropped_contexts: Fraction = 0.0
    # The shares of answerable English questions that are asked again: as keywords, in other words, and mistyped.
    keyword_questions: Fraction = 0.0
    reworded_questions: Fraction = 0.0
    mistyped_questions: Fraction = 0.0
    # Whether the unanswerable questions were written to look answerable, as SQuAD's were. With model.relevance_head,
    # the everyday rule then learns to answer such questions, and otherwise to decline them.
    near_misses: bool = False
    # A question-answering transformer, on the Hugging Face hub or in a folder. It answers the unlabelled questions,
    # and its probabilities make up this share of every label.
    teacher: str | None = None
    teacher_weight: Fraction = 0.5


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    # H. A bidirectional layer gives 2H features.
    hidden_size: Count = 100
    dropout: Fraction = 0.2
    # One dropout mask for a whole sequence, in place of one for each token.
    dropout_per_sequence: bool = False
    # The type of activations. Parameters, softmaxes and the loss are always float32.
    dtype: Literal["float32", "bfloat16"] = "float32"

    # When set, word vectors are first projected to this size, which makes all that reads them cheaper.
    vector_projection: Count | None = None
    # A frozen ONNX sentence encoder, on the Hugging Face hub or in a folder, whose features join the word vectors.
    encoder: str | None = None
    # Training fills these in from the encoder, and a stored model refuses any other.
    encoder_size: Count | None = None
    encoder_sha256: str | None = None
    # How a word is read from its characters, the size of the result, and the width of the CNN.
    characters: Literal["none", "cnn", "lstm", "gru"] = "none"
    character_size: Count = 64
    character_width: Count = 5
    # The standard deviation that the table of characters starts with.
    character_scale: Positive = 1.0
    # Whether the question starts with the null token, as the context does.
    question_null: bool = False
    # Three flags for each token: it occurs in the other text as written, lower-cased, and by lemma.
    match_features: bool = False
    # Each token's attention over the other text's word vectors.
    aligned_question: bool = False
    # Whether the embedding is projected to H before its highway layers.
    project_embedding: bool = True
    highway_layers: Natural = 2

    # What reads a sequence wherever the papers have an RNN. `qanet` is a block without recurrence.
    sequence_layer: Literal["gru", "lstm", "qanet"] = "lstm"
    encoder_layers: Count = 1
    # The `qanet` block: its depthwise convolutions, their width, and its attention heads.
    qanet_convolutions: Natural = 2
    qanet_width: Count = 7
    qanet_heads: Count = 4

    # Blocks in series, each `bidaf`, `gated`, `self_matching`, or a Flax module of your own as `module:Class`.
    attention: tuple[str, ...] = ("bidaf",)
    # A second series that also reads the encodings. The outputs of the two are concatenated.
    parallel_attention: tuple[str, ...] = ()
    # Values for the fields of your own blocks, as `model.attention_options.NAME`.
    attention_options: Options = dataclasses.field(default_factory=Options)
    # How `gated` and `self_matching` score a pair of tokens, and in how many dimensions (None is 2H).
    attention_score: Literal["additive", "dot"] = "additive"
    attention_size: Count | None = None
    # Whether dot-product scores, the aligned embedding's too, compare RMS-normalised vectors. Without it Adam drives
    # them into the hundreds within an epoch, and learning stalls.
    attention_norm: bool = False
    # Whether their gate also reads the product of a token and what it attends to.
    attention_product: bool = False
    # Whether they add their input to their output.
    attention_residual: bool = False
    # Whether a token and what it attends to are projected to 2H before their gate, as Hatch does.
    gate_projection: bool = False
    # Whether `gated` ends in one forward RNN of size 2H, as Hatch's does, and not in a bidirectional one.
    gated_one_way: bool = False
    # Mutually recursive attention: the score also depends on the previous state of the block's RNN.
    recursive_gated: bool = False
    recursive_self_matching: bool = False

    # `bidaf` starts with its modelling layers; `hatch` reads the last two attention blocks; `pointer` reads the last.
    output: Literal["bidaf", "hatch", "pointer"] = "bidaf"
    modeling_layers: Count = 2
    # Whether the output layer also reads the encoded context.
    output_skip: bool = False
    # A separate classifier for "no answer" in place of the null token's span, and the weight of its loss.
    answerability_head: bool = False
    answerability_weight: Positive = 1.0
    # Whether that classifier also checks the question's words around the likely answer, and weighs the spans' logits.
    verifier: bool = False
    # Whether it tells an irrelevant context from one that nearly answers. That gives a model its everyday rule.
    relevance_head: bool = False

    @property
    def outside_blocks(self) -> list[str]:
        return [name for name in dict.fromkeys(self.attention + self.parallel_attention) if name not in BLOCKS]

    def __post_init__(self) -> None:
        blocks = self.attention + self.parallel_attention
        for name in self.outside_blocks:
            _require(
                bool(_OUTSIDE_BLOCK.fullmatch(name)),
                f"model.attention has no block {name!r}; choose from {', '.join(BLOCKS)}, or give module:Class",
            )
        _require(
            not self.attention_options or bool(self.outside_blocks),
            "model.attention_options are for blocks of your own, and model.attention names none",
        )
        _require(bool(self.attention), "model.attention is empty; name at least one block")
        for series in (self.attention, self.parallel_attention):
            _require(len(set(series)) == len(series), f"model.attention repeats a block in {','.join(series)}")
        _require(
            set(blocks) != {"self_matching"} or self.match_features or self.aligned_question,
            "model.attention=self_matching alone never reads the question; put gated or bidaf before it",
        )
        for block, recursive in (("gated", self.recursive_gated), ("self_matching", self.recursive_self_matching)):
            _require(not recursive or block in blocks, f"model.recursive_{block} needs {block} in model.attention")
            _require(
                not recursive or self.sequence_layer != "qanet",
                f"model.recursive_{block} needs a recurrent state, which model.sequence_layer=qanet does not have",
            )
            for name in ("attention_product", "attention_norm"):
                _require(
                    not (recursive and getattr(self, name)),
                    f"model.{name} is not available with model.recursive_{block}; switch one of them off",
                )
        _require(
            not self.attention_norm or self.attention_score == "dot" or self.aligned_question,
            "model.attention_norm needs a dot product: set model.attention_score=dot or model.aligned_question",
        )
        for series in (self.attention, self.parallel_attention):
            _require(
                not self.attention_residual or "bidaf" not in series[:-1],
                "model.attention_residual needs inputs of size 2H, and bidaf gives 8H; put bidaf last or in parallel",
            )
        for name in ("verifier", "relevance_head"):
            _require(not getattr(self, name) or self.answerability_head, f"model.{name} needs model.answerability_head")
        _require(
            self.output != "hatch" or (len(self.attention) >= 2 and not self.parallel_attention),
            "model.output=hatch reads the last two blocks of one series; it needs two in model.attention and none in "
            "model.parallel_attention, or choose model.output=bidaf or pointer",
        )
        _require(
            self.sequence_layer != "qanet" or 2 * self.hidden_size % self.qanet_heads == 0,
            f"model.qanet_heads={self.qanet_heads} must divide twice model.hidden_size={self.hidden_size}",
        )


@dataclasses.dataclass(frozen=True)
class OptimizerConfig:
    name: Literal["adadelta", "adam"] = "adadelta"
    # None is 0.5 for AdaDelta and 0.001 for Adam.
    learning_rate: Positive | None = None
    # AdaDelta's decay.
    rho: Fraction = 0.9
    epsilon: Positive = 1e-6
    clip_norm: Positive = 5.0
    # After a linear warm-up the rate stays, or decays to `final_rate_ratio` of itself over the run's first length.
    schedule: Literal["constant", "exponential", "cosine"] = "constant"
    warmup_steps: Natural = 0
    final_rate_ratio: Share = 0.02
    # After this many evaluations without a better score the rate is multiplied by `plateau_factor`. None never does.
    plateau_patience: Count | None = None
    plateau_factor: Share = 0.5
    # Evaluation uses a moving average of the weights with decay min(average_decay, (1 + step) / (10 + step)).
    average_decay: Fraction = 0.999


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    # Examples in one step, over all devices and hosts.
    batch_size: Count = 64
    epochs: Count = 30
    # When set, it replaces `epochs`.
    max_steps: Count | None = None
    # The command saves and stops after this long.
    max_minutes: Positive | None = None
    # Intervals, in steps. None evaluates every 50,000 examples. Each evaluation is also saved.
    eval_every: Count | None = None
    checkpoint_every: Count = 200
    log_every: Count = 20
    # A run, an export or `builtin`, to take the weights, the vocabulary and the architecture from.
    init_from: str | None = None
    parallelism: Literal["jit", "pmap"] = "jit"
    # The most length buckets. Each is compiled once; more of them mean less padding.
    buckets: Count = 6


@dataclasses.dataclass(frozen=True)
class DecodeConfig:
    max_answer_tokens: Count = 15
    # `paper` abstains when the null span is likelier than the best one. `fitted` abstains above the threshold on
    # `no_answer_probability` that gave the best F1 when the checkpoint was evaluated.
    abstain: Literal["paper", "fitted"] = "paper"
    # The best F1 often comes from declining most questions. The fitted threshold keeps this F1 on the answerable ones.
    min_answerable_f1: Percent = 0.0
    # A longer paragraph is read in windows of this many tokens, which start `window_stride` apart.
    window_tokens: Count = 400
    window_stride: Count = 250
    # Among several windows or passages, each counts for exp((its BM25 - the best BM25) / this).
    search_temperature: Positive = 2.0

    def __post_init__(self) -> None:
        _require(
            self.window_stride <= self.window_tokens,
            f"decode.window_stride={self.window_stride} is larger than decode.window_tokens={self.window_tokens}, "
            "which would skip text; lower the stride",
        )


@dataclasses.dataclass(frozen=True)
class Config:
    seed: Natural = 0
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    train: TrainConfig = TrainConfig()
    decode: DecodeConfig = DecodeConfig()

    def __post_init__(self) -> None:
        _require(
            self.optimizer.name != "adam" or (self.optimizer.learning_rate or 0) < 0.1,
            f"optimizer.learning_rate={self.optimizer.learning_rate} suits AdaDelta, not optimizer.name=adam; "
            "set it near 0.001",
        )
