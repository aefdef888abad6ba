"""Writes questions about documents, to train on. docs/own-data.md shows how.

python -m scripts.generate_questions manuals/ faq.pdf --out patterns.jsonl
python -m scripts.generate_questions manuals/ faq.pdf --out written.jsonl --writer

Patterns give questions with their answers, in seconds. The writer, a language model, gives unlabelled ones for a
teacher to answer, at about 5 a second on a core; it needs `pip install ctranslate2 torch transformers`, and resumes.
"""

import argparse
import contextlib
import itertools
import json
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm.auto import tqdm

from rcqa_jax import files
from rcqa_jax.documents.formats import read_document
from rcqa_jax.documents.passages import Passage, passages
from rcqa_jax.documents.walk import LeftOut, documents_under
from rcqa_jax.errors import InputError
from scripts import question_patterns

WRITER = "google/flan-t5-base"
PROMPT = "Generate a question about the following passage:\n"
# Left to itself, the writer nearly always asks "what". Each excerpt gets one of these openings.
OPENINGS = {
    "": 5,
    "How do I": 5,
    "Why": 3,
    "What is": 2,
    "How": 1,
    "Where": 1,
    "When": 1,
    "What happens": 1,
    "Which": 1,
}
QUESTIONS_EACH, BATCH = 2, 64
MIN_WORDS, EXCERPT_WORDS = 25, 45


def prose_of(path: Path, seed: random.Random) -> list[tuple[str, Passage]]:
    """The passages that are mostly sentences, shuffled, each with its document's name."""
    found = list[tuple[str, Passage]]()
    for file in documents_under(path, LeftOut()) if path.is_dir() else [path]:
        with contextlib.suppress(InputError), file.open("rb") as stream:
            found += ((f"{path.name}/{file.name}", each) for each in passages(read_document(stream, file.name)))
    seed.shuffle(found)
    split = ((each, each[1].text[each[1].body :].split()) for each in found)
    return [
        each for each, words in split if sum(w.strip(".,").isalpha() for w in words) > 0.75 * max(len(words), MIN_WORDS)
    ]


def excerpt_of(passage: Passage, seed: random.Random) -> str:
    sentences = re.split(r"(?<=[.!?]) (?=[A-Z])", " ".join(passage.text[passage.body :].split()))
    rest = sentences[seed.randrange(max(len(sentences) - 1, 1)) :]
    lengths = itertools.accumulate(len(sentence.split()) for sentence in rest)
    excerpt = rest[: next((n for n, total in enumerate(lengths, 1) if total > EXCERPT_WORDS / 2), None)]
    heading = "".join(f"{each.lstrip('0123456789. ')}: " for each in passage.headings[-1:] if "?" not in each)
    return heading + " ".join(" ".join(excerpt).split()[:EXCERPT_WORDS])


class Writer:
    def __init__(self, threads: int) -> None:
        import ctranslate2
        import transformers

        folder = files.cache_directory("models") / "question-writer"
        if not (folder / "model.bin").exists():
            ctranslate2.converters.TransformersConverter(WRITER).convert(str(folder), quantization="int8", force=True)
        ctranslate2.set_random_seed(0)
        self._model = ctranslate2.Translator(str(folder), intra_threads=threads, compute_type="int8")
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(WRITER)

    def __call__(self, excerpts: Sequence[str], opening: str) -> Iterator[set[str]]:
        results = self._model.translate_batch(
            [[*self._tokenizer.tokenize(PROMPT + excerpt), "</s>"] for excerpt in excerpts],
            target_prefix=[self._tokenizer.tokenize(opening)] * len(excerpts) if opening else None,
            beam_size=1,
            num_hypotheses=QUESTIONS_EACH,
            sampling_topk=10,
            sampling_temperature=0.8,
            max_decoding_length=24,
        )
        for result in results:
            texts = map(self._tokenizer.convert_tokens_to_string, result.hypotheses)
            yield {text for text in texts if text.endswith("?") and "<unk>" not in text and "passage" not in text}


def by_patterns(chosen: Sequence[tuple[str, Passage]], out: Path, seed: random.Random) -> None:
    with out.open("w", encoding="utf-8") as stream:
        for title, passage in chosen:
            text = "\n\n".join(" ".join(paragraph.split()) for paragraph in passage.text.split("\n\n"))
            for question, answer, start in question_patterns.questions(
                text, text.find("\n\n") + 2 if passage.body else 0, seed
            ):
                answers = [{"text": answer, "answer_start": start}]
                print(
                    json.dumps({"title": title, "context": text, "question": question, "answers": answers}), file=stream
                )


def by_writer(chosen: Sequence[tuple[str, Passage]], out: Path, seed: random.Random, write: Writer) -> None:
    with out.open("a+", encoding="utf-8") as stream:
        stream.seek(0)
        done = max((json.loads(line)["passage"] + 1 for line in stream), default=0)
        for first in tqdm(range(done, len(chosen), BATCH), "writing questions", unit=" batches"):
            batch, (opening,) = chosen[first : first + BATCH], seed.choices(list(OPENINGS), list(OPENINGS.values()))
            for place, questions in enumerate(write([excerpt_of(passage, seed) for _, passage in batch], opening)):
                shared = {"passage": first + place, "title": batch[place][0], "context": batch[place][1].text}
                stream.writelines(json.dumps({**shared, "question": question}) + "\n" for question in sorted(questions))
            stream.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="documents, or folders of them")
    parser.add_argument("--out", required=True, type=Path, help="a .jsonl file")
    parser.add_argument(
        "--passages", type=int, help="the most to ask about, taken from each PATH in turn (default: all)"
    )
    parser.add_argument("--writer", action="store_true", help=f"write them with {WRITER}")
    parser.add_argument("--threads", type=int, default=0, help="the writer's (default: its library's choice)")
    arguments, seed = parser.parse_args(), random.Random(0)
    in_turn = itertools.chain(*itertools.zip_longest(*(prose_of(path, seed) for path in arguments.paths)))
    chosen = list(itertools.islice(filter(None, in_turn), arguments.passages))
    if arguments.writer:
        by_writer(chosen, arguments.out, seed, Writer(arguments.threads))
    else:
        by_patterns(chosen, arguments.out, seed)


if __name__ == "__main__":
    main()
