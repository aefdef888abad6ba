"""`rnet` and `bidaf_char` in PyTorch, built from our weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

Weights = Mapping[str, Any]
DROPOUT = 0.2
MASKED = -1e30


def linear(weights: Weights) -> nn.Linear:
    layer = nn.Linear(*weights["kernel"].shape, bias="bias" in weights)
    layer.load_state_dict({"weight": weights["kernel"].T, **({"bias": weights["bias"]} if "bias" in weights else {})})
    return layer


def fused_rnn(weights: Weights) -> nn.RNNBase:
    is_gru = "reset_bias" in weights
    gates = ("reset", "update", "candidate") if is_gru else ("write", "forget", "candidate", "read")
    inputs, states, biases = (
        torch.cat([weights[f"{gate}_{part}"] for gate in gates], -1) for part in ("input", "state", "bias")
    )
    state_biases = torch.zeros_like(biases)
    if is_gru:
        state_biases[-len(states) :] = weights["state_bias"]
    layer = (nn.GRU if is_gru else nn.LSTM)(len(inputs), len(states), batch_first=True)
    layer.load_state_dict(
        {"weight_ih_l0": inputs.T, "weight_hh_l0": states.T, "bias_ih_l0": biases, "bias_hh_l0": state_biases}
    )
    return layer


def softmax(scores: Tensor, mask: Tensor, dim: int = -1) -> Tensor:
    return scores.masked_fill(~mask, MASKED).softmax(dim)


class Encoder(nn.Module):
    """The backward pass reads each example reversed. Packed sequences would lose the CPU's fused kernels."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(
            nn.ModuleList(fused_rnn(weights[layer][way]) for way in ("forward", "backward") if way in weights[layer])
            for layer in sorted(weights)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        batch, time = mask.shape
        mirrored = (mask.sum(1, keepdim=True) - 1 - torch.arange(time)) % time + time * torch.arange(batch)[:, None]

        def reverse(x: Tensor) -> Tensor:
            return x.flatten(0, 1).index_select(0, mirrored.flatten()).view(batch, time, -1)

        for forward, *backward in self.layers:
            passes = [forward(x)[0], *(reverse(rnn(reverse(x))[0]) for rnn in backward)]
            x = nn.functional.dropout(torch.cat(passes, -1), DROPOUT, self.training)
        return x


class Embedding(nn.Module):
    """The character CNN runs once for each distinct word, as ours does."""

    def __init__(self, weights: Weights, vectors: Tensor) -> None:
        super().__init__()
        table, kernel = weights["characters"]["embedding"].clone(), weights["characters"]["kernel"]
        table[0] = 0
        self.words = nn.Embedding.from_pretrained(vectors)
        self.characters = nn.Embedding.from_pretrained(table, freeze=False, padding_idx=0)
        self.convolution = nn.Conv1d(kernel.shape[1], kernel.shape[2], len(kernel), padding="same")
        self.convolution.load_state_dict({"weight": kernel.permute(2, 1, 0), "bias": weights["characters"]["bias"]})
        self.projection = linear(weights["projection"]) if "projection" in weights else nn.Identity()
        highways = [weights[name] for name in sorted(weights) if name.startswith("highway")]
        self.gates, self.transforms = (
            nn.ModuleList(linear(each[part]) for each in highways) for part in ("gate", "transform")
        )

    def forward(self, vector: Tensor, characters: Tensor, *texts: Tensor) -> list[Tensor]:
        responses = self.convolution(self.characters(characters).transpose(1, 2)).relu()
        spelled, embedded = (responses * (characters > 0)[:, None]).max(-1).values, []
        for text in texts:
            x = torch.cat([self.words(vector[text]), nn.functional.embedding(text, spelled)], -1)
            x = self.projection(nn.functional.dropout(x, DROPOUT, self.training))
            for gate, transform in zip(self.gates, self.transforms, strict=True):
                x = torch.lerp(x, transform(x).relu(), gate(x).sigmoid())
            embedded.append(x)
        return embedded


class Matching(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.query, self.key, self.projection, self.gate = (
            linear(weights[n]) for n in ("query", "key", "projection", "gate")
        )
        self.v, self.encoder = linear({"kernel": weights["v"]}), Encoder(weights["encoder"])

    def forward(self, x: Tensor, mask: Tensor, memory: Tensor, memory_mask: Tensor) -> Tensor:
        scores = self.v((self.query(x)[:, :, None] + self.key(memory)[:, None]).tanh_())[..., 0]
        x = self.projection(torch.cat([x, softmax(scores, memory_mask[:, None]) @ memory], -1))
        return self.encoder(x * self.gate(x).sigmoid(), mask)


class AttentionFlow(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.context, self.question = linear(weights["context"]), linear(weights["question"])
        self.product = nn.Parameter(weights["product"][:, 0].clone())

    def forward(self, u: Tensor, mask: Tensor, q: Tensor, question_mask: Tensor) -> Tensor:
        left, right = (nn.functional.dropout(x, DROPOUT, self.training) for x in (u, q))
        similarity = self.context(left) + self.question(right).mT + left @ (right * self.product).mT
        to_question, to_context = softmax(similarity, question_mask[:, None]), softmax(similarity, mask[..., None], 1)
        a, b = to_question @ q, to_question @ (to_context.mT @ u)
        return torch.cat([u, a, u * a, u * b], -1)


class Twin(nn.Module):
    def __init__(self, weights: Weights, vectors: Tensor) -> None:
        super().__init__()
        self.embedding, self.encoder = Embedding(weights["embedding"], vectors), Encoder(weights["encoder"])
        self.is_bidaf = "bidaf" in weights
        self.first = AttentionFlow(weights["bidaf"]) if self.is_bidaf else Matching(weights["gated"]["matching"])
        self.second = Encoder(weights["modeling"]) if self.is_bidaf else Matching(weights["self_matching"]["matching"])
        self.reread = Encoder(weights["output"]["encoder"])
        self.heads = nn.ModuleList(linear(weights["output"][name]) for name in ("start_0", "start_1", "end_0", "end_1"))

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Log-probabilities, [batch, 2, time]."""
        texts = batch["context"], torch.cat([batch["context"][:, :1], batch["question"]], 1)  # after the null token
        lengths = batch["context_length"], batch["question_length"] + 1
        masks = [torch.arange(text.shape[1]) < length[:, None] for text, length in zip(texts, lengths, strict=True)]
        embedded = self.embedding(batch["vector"], batch["characters"], *texts)
        (u, q), mask = map(self.encoder, embedded, masks), masks[0]
        earlier = self.first(u, mask, q, masks[1])
        last = self.second(earlier, mask) if self.is_bidaf else self.second(earlier, mask, earlier, mask)
        start = self.heads[0](last) + self.heads[1](earlier)
        end = self.heads[2](self.reread(last, mask)) + self.heads[3](earlier)
        return torch.cat([start, end], -1).mT.masked_fill(~mask[:, None], MASKED).log_softmax(-1)
