"""The papers' equations in plain NumPy, for one example with no padding, a token at a time."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x, axis=-1):
    exponentials = np.exp(x - x.max(axis, keepdims=True))
    return exponentials / exponentials.sum(axis, keepdims=True)


def dense(p, x):
    return x @ p["kernel"] + p.get("bias", 0)


def cell(p, state, x):
    h, memory = state

    def gate(name):
        return x @ p[f"{name}_input"] + h @ p[f"{name}_state"] + p[f"{name}_bias"]

    if "forget_bias" in p:
        memory = sigmoid(gate("forget")) * memory + sigmoid(gate("write")) * np.tanh(gate("candidate"))
        return sigmoid(gate("read")) * np.tanh(memory), memory
    r, z = sigmoid(gate("reset")), sigmoid(gate("update"))
    n = np.tanh(x @ p["candidate_input"] + p["candidate_bias"] + r * (h @ p["candidate_state"] + p["state_bias"]))
    return (1 - z) * n + z * h, memory


def unroll(p, xs, make_input=lambda x, h: x):
    state, outputs = (np.zeros(len(p["candidate_bias"])),) * 2, []
    for x in xs:
        state = cell(p, state, make_input(x, state[0]))
        outputs.append(state[0])
    return np.array(outputs)


def both_ways(p, xs, one_pass):
    backward = [one_pass(p["backward"], xs[::-1])[::-1]] if "backward" in p else []
    return np.hstack([one_pass(p["forward"], xs), *backward])


def rms_norm(p, x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.01) * p["scale"]


def layer_norm(p, x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * p["scale"] + p["bias"]


def window(x, t, width):
    """The `width` rows around row t, with zeros beyond the ends."""
    first = t - (width - 1) // 2
    return np.array([x[i] if 0 <= i < len(x) else 0 * x[0] for i in range(first, first + width)])


def qanet(config, p, x):
    half = config.hidden_size
    angles = np.array([[t / 10_000 ** (i / half) for i in range(half)] for t in range(len(x))])
    x = dense(p["projection"], x) + np.hstack([np.sin(angles), np.cos(angles)])
    for i in range(config.qanet_convolutions):
        normed = layer_norm(p[f"norm_{i}"], x)
        depthwise = np.array(
            [(window(normed, t, config.qanet_width) * p[f"depthwise_{i}"]).sum(0) for t in range(len(x))]
        )
        x = x + relu(dense(p[f"pointwise_{i}"], depthwise))
    normed = layer_norm(p["norm_attention"], x)
    heads = (np.hsplit(dense(p[name], normed), config.qanet_heads) for name in ("query", "key", "value"))
    attended = [softmax(q @ k.T / np.sqrt(k.shape[1])) @ v for q, k, v in zip(*heads, strict=True)]
    x = x + dense(p["attention"], np.hstack(attended))
    x = x + dense(p["feed_forward"], relu(dense(p["hidden"], layer_norm(p["norm_feed_forward"], x))))
    return layer_norm(p["norm_output"], x)


def encoder(config, p, x):
    for name in sorted(p):
        x = qanet(config, p[name], x) if config.sequence_layer == "qanet" else both_ways(p[name], x, unroll)
    return x


def characters(config, p, spelling):
    x = p["embedding"][spelling[spelling > 0]]
    if not len(x):
        return np.zeros(config.character_size)
    if config.characters == "cnn":
        responses = [np.einsum("wd,wdf->f", window(x, t, config.character_width), p["kernel"]) for t in range(len(x))]
        return relu(np.array(responses) + p["bias"]).max(0)
    return np.hstack([unroll(p["rnn"]["forward"], x)[-1], unroll(p["rnn"]["backward"], x[::-1])[-1]])


def highway(p, x):
    gate = sigmoid(dense(p["gate"], x))
    return gate * relu(dense(p["transform"], x)) + (1 - gate) * x


def embedding(config, p, vocabulary, words, other_words):
    def vectors(text):
        rows = [vocabulary.vectors.row(word) for word in text]
        x = vocabulary.vectors.table[rows].astype(float) * vocabulary.vectors.scales[rows, None]
        return dense(p["vector_projection"], x) if config.vector_projection else x

    parts = [vectors(words)]
    if config.characters != "none":
        parts.append([characters(config, p["characters"], row) for row in vocabulary.describe(words).characters])
    if config.aligned_question:
        mine, theirs = (relu(dense(p["alignment"]["projection"], vectors(text))) for text in (words, other_words))
        if config.attention_norm:
            mine, theirs = (rms_norm(p["alignment"]["norm"], x) / config.hidden_size**0.25 for x in (mine, theirs))
        parts.append(softmax(mine @ theirs.T) @ vectors(other_words))
    if config.match_features:
        forms = str, str.lower, lambda word: vocabulary.lemmas.get(word.lower(), word.lower())
        parts.append([[form(word) in map(form, other_words) for form in forms] for word in words])
    x = np.hstack(parts)
    if config.project_embedding:
        x = dense(p["projection"], x)
    for i in range(config.highway_layers):
        x = highway(p[f"highway_{i}"], x)
    return x


def attend(p, query, memory):
    keys = dense(p["key"], memory)
    if "key_norm" in p:
        query, keys = rms_norm(p["query_norm"], query), rms_norm(p["key_norm"], keys)
    scores = np.tanh(keys + query) @ p["v"][:, 0] if "v" in p else keys @ query / np.sqrt(len(query))
    return softmax(scores) @ memory


def gated(token, pooled, gate, projection, product=False):
    x = np.hstack([token, pooled, token * pooled if product else []])
    x = x if projection is None else x @ projection
    return sigmoid(x @ gate) * x


def matching(config, p, context, memory):
    def recursive_pass(p, tokens):
        def make_input(u, h):
            return gated(
                u, attend(p, dense(p["query"], u) + h @ p["state_query"], memory), p["gate"], p.get("projection")
            )

        return unroll(p["cell"], tokens, make_input)

    residual = context if config.attention_residual else 0
    if "forward" in p:
        return residual + both_ways(p, context, recursive_pass)
    projection = p["projection"]["kernel"] if config.gate_projection else None
    inputs = [
        gated(u, attend(p, dense(p["query"], u), memory), p["gate"]["kernel"], projection, config.attention_product)
        for u in context
    ]
    return residual + encoder(config, p["encoder"], np.array(inputs))


def bidaf(p, u, q):
    w = np.concatenate([p["context"]["kernel"], p["question"]["kernel"], p["product"]])[:, 0]
    similarity = np.array([[w @ np.hstack([u_i, q_j, u_i * q_j]) for q_j in q] for u_i in u]) + p["context"]["bias"]
    to_question, to_context = softmax(similarity, 1), softmax(similarity, 0)
    a, b = to_question @ q, to_question @ to_context.T @ u
    return np.hstack([u, a, u * a, u * b])


def block(config, name, p, context, question):
    if name == "bidaf":
        return bidaf(p, context, question)
    return matching(config, p["matching"], context, question if name == "gated" else context)


def linear_output(config, p, earlier, last):
    inputs = {"start": last, "end": encoder(config, p["encoder"], last)}
    return [sum(dense(p[f"{end}_{i}"], x)[:, 0] for i, x in enumerate([inputs[end], *earlier])) for end in inputs]


def summary(p, x):
    return softmax(dense(p["v"], np.tanh(dense(p["key"], x)))[:, 0]) @ x


def pointer(p, context, question):
    def point(state):
        return np.tanh(dense(p["key"], context) + dense(p["query"], state)) @ p["v"][:, 0]

    state = summary(p["summary"], question)
    start = point(state)
    return start, point(cell(p["cell"], (state, None), softmax(start) @ context)[0])


def verifier(config, p, u, q, same_lemma, answer):
    places = np.arange(len(u))
    near = np.array([[answer @ np.exp(-abs(places - t) / reach) for t in places] for reach in (4, 12, 36)])
    rows = []
    for q_j, same in zip(q, same_lemma, strict=True):
        occurs = (near * same).max(axis=1)
        similarity = u @ (q_j + dense(p["query"], q_j)) / np.sqrt(len(q_j))
        found = softmax(similarity + p["same_lemma"] * same + np.log(near[1] + 0.01)) @ u
        rows.append(np.hstack([relu(dense(p["compare"], np.hstack([q_j, found, q_j * found, occurs]))), occurs]))
    return encoder(config, p["encoder"], np.array(rows)).max(axis=0)


def network(config, p, vocabulary, context_words, question_words):
    """The probability of each span, with "no answer" at (0, 0)."""
    texts = ["", *context_words], [""] * config.question_null + question_words
    u, q = (
        encoder(config, p["encoder"], embedding(config, p["embedding"], vocabulary, *pair))
        for pair in (texts, texts[::-1])
    )

    def series(names, prefix):
        stages = [u]
        for name in names:
            stages.append(block(config, name, p[prefix + name], stages[-1], q))
        return stages

    stages, skip = series(config.attention, ""), [u] * config.output_skip
    last = np.hstack([stages[-1], *series(config.parallel_attention, "parallel_")[1:][-1:]])
    if config.output == "bidaf":
        attended, last = last, encoder(config, p["modeling"], last)
        start, end = linear_output(config, p["output"], [attended, *skip], last)
    elif config.output == "hatch":
        start, end = linear_output(config, p["output"], [stages[-2], *skip], last)
    else:
        start, end = pointer(p["output"], np.hstack([last, *skip]), q)
    if not config.answerability_head:
        return np.outer(softmax(start), softmax(end))

    strength = np.log(np.exp(start[1:]).sum() * np.exp(end[1:]).sum()) / 2 if config.verifier else 0
    head, start, end = p["answerability"], softmax(start[1:]), softmax(end[1:])
    evidence = [summary(head["question"], q), summary(head["context"], last), start @ last[1:], end @ last[1:]]
    if config.verifier:
        lemmas = [np.array([vocabulary.lemmas.get(word.lower(), word.lower()) for word in text]) for text in texts]
        same_lemma = lemmas[1][:, None] == lemmas[0]
        evidence.append(verifier(config, p["verifier"], u, q, same_lemma, np.append(0, start + end) / 2))
    (no_answer,) = sigmoid(dense(head["logit"], relu(dense(head["hidden"], np.hstack(evidence)))) - strength)
    spans = np.pad((1 - no_answer) * np.outer(start, end), (1, 0))
    spans[0, 0] = no_answer
    return spans
