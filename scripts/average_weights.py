"""Moves a fine-tuned model's weights part of the way back to an ancestor's, and fits its strict rule again.

python -m scripts.average_weights runs/tuned runs/ancestor dev-v2.0.json --share 0.3 --out averaged

That wins back much of what fine-tuning forgot. A weight that the ancestor lacks stays as it is.
"""

import argparse
import dataclasses
from pathlib import Path

from flax.traverse_util import flatten_dict, unflatten_dict

from rcqa_jax.cli import options
from rcqa_jax.datasets.sources import load_corpus
from rcqa_jax.inference.calibration import Calibration
from rcqa_jax.inference.ensemble import Ensemble, member_verdicts
from rcqa_jax.inference.evaluation import evaluate, raw_outcomes
from rcqa_jax.inference.onnx.convert import with_graph
from rcqa_jax.storage.export import export
from rcqa_jax.storage.load import load_trained

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tuned", help="a run or an export")
    parser.add_argument("ancestor", help="one that it was fine-tuned from")
    parser.add_argument("data", help="labelled questions")
    parser.add_argument("--share", required=True, type=options.probability, help="the ancestor's")
    parser.add_argument("--out", required=True, type=Path, help="a new folder")
    arguments = parser.parse_args()
    tuned, old = load_trained(arguments.tuned, "latest"), flatten_dict(load_trained(arguments.ancestor).params)
    mixed = {key: x + arguments.share * (old.get(key, x) - x) for key, x in flatten_dict(tuned.params).items()}
    averaged, decode = with_graph(dataclasses.replace(tuned, params=unflatten_dict(mixed))), tuned.config.decode

    excerpts, (outputs,) = Ensemble([averaged]).point(load_corpus(arguments.data, "validation", tuned.config.data))
    calibration = Calibration.fit(raw_outcomes(excerpts, outputs), decode.min_answerable_f1)
    scores = evaluate(excerpts, member_verdicts(excerpts, outputs, decode.abstain, calibration), [outputs])
    evaluation = {"scores": scores, "calibration": dataclasses.asdict(calibration)}
    export(dataclasses.replace(averaged, evaluation=evaluation), arguments.out)
    options.print_json(scores)
