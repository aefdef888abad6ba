"""Converts a question-answering transformer to 8-bit ONNX. It is a program, for a Python that has PyTorch.

python convert_teacher.py NAME_OR_FOLDER DESTINATION
"""

import sys
import tempfile
from pathlib import Path


def convert(name: str, destination: Path) -> None:
    import torch
    import transformers
    from onnxruntime.quantization import QuantType, quantize_dynamic

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name, attn_implementation="eager").eval()
    example = dict(tokenizer("Who?", "Martin Hale built it.", return_tensors="pt"))

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            output = self.model(**dict(zip(example, inputs, strict=True)))
            return output.start_logits, output.end_logits

    with tempfile.TemporaryDirectory() as scratch:
        whole, outputs = Path(scratch, "model.onnx"), ["start_logits", "end_logits"]
        torch.onnx.export(
            Logits().eval(),
            tuple(example.values()),
            whole,
            input_names=list(example),
            output_names=outputs,
            dynamic_axes={each: {0: "batch", 1: "time"} for each in (*example, *outputs)},
            opset_version=17,
            dynamo=False,
        )
        tokenizer.backend_tokenizer.save(str(destination / "tokenizer.json"))
        quantize_dynamic(whole, destination / "model.onnx", per_channel=True, weight_type=QuantType.QInt8)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
