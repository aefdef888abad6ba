// Additive scores use tanh(a + b) = 1 - 2r, with r = 1 / (1 + e^(2a) e^(2b)). With the exponentials taken beforehand,
// that is one division for each element. The slope of tanh is then 4r(1 - r).
#include "memory.h"

#include <cmath>
#include <limits>

namespace rcqa {
namespace {

// e^(2x) is a normal float32 up to here. The product of two may overflow or vanish, and still gives the right limit.
constexpr float kExponentLimit = 40;
// How many queries share each load of the keys.
constexpr int kQueries = kRegisters == 32 ? 4 : 2;

bool is_in_range(Input x) {
  Integers outside{};
  for (Size row = 0; row < x.height; ++row) {
    for_lanes(x.width, [&](Lanes at) { outside |= clamp(at(x[row]), kExponentLimit) != at(x[row]); });
  }
  bool any = false;
  for (int lane = 0; lane < kLanes; ++lane) any |= outside[lane] != 0;
  return !any;
}

// The queries as the scores need them.
Matrix prepared(Input queries, bool exponentiate) {
  Matrix result(queries.height, queries.width);
  for (Size row = 0; row < queries.height; ++row) {
    for_lanes(queries.width,
              [&](Lanes at) { at.set(result[row], exponentiate ? exp(2 * at(queries[row])) : at(queries[row])); });
  }
  return result;
}

template <bool kFactored>
RCQA_INLINE Vector denominator(Vector query, Vector key) {
  return kFactored ? 1 + query * key : 1 + exp(2 * (query + key));
}

// The scores less the sum of v, which the softmax would cancel. `keys` is transposed.
template <bool kFactored, int kRows>
void score_rows(Input queries, const Panels<1>& keys, const float* v, Output scores) {
  const float* query[kRows];
  for (int row = 0; row < kRows; ++row) query[row] = queries[row];
  for_lanes(keys.width, [&](Lanes at) {
    const float* column = keys.column(at.first);
    Vector sums[kRows] = {};
    for (Size d = 0; d < keys.height; ++d) {
      const Vector key = load(column + d * kPanelWidth);
      for (int row = 0; row < kRows; ++row) sums[row] += v[d] / denominator<kFactored>(broadcast(query[row][d]), key);
    }
    for (int row = 0; row < kRows; ++row) at.set(scores[row], -2 * sums[row]);
  });
}

// Where g is the scores' gradient, sums g r (1 - r) for each query and for each key, and g r over all.
template <bool kFactored, int kRows>
void slope_rows(Input queries, const Panels<1>& keys, Input d_scores, Output query_slopes, const Panels<1>& key_slopes,
                float* total) {
  const float* d_score[kRows];
  for (int row = 0; row < kRows; ++row) d_score[row] = d_scores[row];
  for_lanes(keys.width, [&](Lanes at) {
    const Size count = keys.height;
    const float* key = keys.column(at.first);
    float* key_slope = key_slopes.column(at.first);
    Vector query[kRows], slopes[kRows] = {}, totals[kRows] = {};
    for (int row = 0; row < kRows; ++row) query[row] = load(queries[row] + at.first);
    for (Size j = 0; j < count; ++j, key += kPanelWidth, key_slope += kPanelWidth) {
      Vector for_key = load(key_slope);
      for (int row = 0; row < kRows; ++row) {
        const Vector r = 1 / denominator<kFactored>(query[row], load(key)), g = broadcast(d_score[row][j]);
        const Vector slope = r - r * r;
        slopes[row] += g * slope, for_key += g * slope, totals[row] += g * r;
      }
      store(key_slope, for_key);
    }
    for (int row = 0; row < kRows; ++row) at.set(query_slopes[row], slopes[row]), at.add(total, totals[row]);
  });
}

// Calls `body.operator()<factored, rows>(range)` on groups of rows that cover `count`.
template <class Body>
void for_query_groups(Size count, bool factored, Body body) {
  Size row = 0;
  for (; factored && row + kQueries <= count; row += kQueries)
    body.template operator()<true, kQueries>({row, kQueries});
  for (; factored && row < count; ++row) body.template operator()<true, 1>({row, 1});
  for (; row < count; ++row) body.template operator()<false, 1>({row, 1});
}

void softmax(float* scores, const bool* real, Size count, float scale) {
  constexpr float kLowest = -std::numeric_limits<float>::infinity();
  for (Size j = 0; j < count; ++j) scores[j] = real[j] ? scores[j] * scale : kLowest;
  Vector largest = broadcast(kLowest), total{};
  for_lanes(count,
            [&](Lanes at) { largest = ((lane_numbers() < at.count) & (at(scores) > largest)) ? at(scores) : largest; });
  float peak = kLowest;
  for (int lane = 0; lane < kLanes; ++lane) peak = std::max(peak, largest[lane]);
  for_lanes(count, [&](Lanes at) {
    const Vector x = at(scores) - peak, weight = ((lane_numbers() >= at.count) | (x < -80)) ? Vector{} : exp(x);
    at.set(scores, weight);
    total += weight;
  });
  for_lanes(count, [&, share = 1 / sum(total)](Lanes at) { at.set(scores, at(scores) * share); });
}

// Turns the gradient of a softmax's weights into that of its scores.
void softmax_backward(const float* weights, float* gradient, Size count, float scale) {
  Vector mean{};
  for_lanes(count, [&](Lanes at) { mean += at(weights) * at(gradient); });
  for_lanes(count, [&, mean = sum(mean)](Lanes at) { at.set(gradient, scale * at(weights) * (at(gradient) - mean)); });
}

float score_scale(const Memory& memory) { return memory.v ? 1 : 1 / std::sqrt(static_cast<float>(memory.keys.width)); }

}  // namespace

Memories::Memories(Operands& inputs, Size batch, bool is_additive)
    : mask(inputs.next<bool>({batch, kAny})),
      keys(inputs.next({batch, mask.width, kAny})),
      values(inputs.next({batch, mask.width, kAny})),
      v(is_additive ? inputs.next({keys.width}).data : nullptr) {}

MemoryGradients::MemoryGradients(Operands& outputs, const Memories& of)
    : keys(outputs.next({of.mask.height, of.mask.width, of.keys.width})),
      values(outputs.next({of.mask.height, of.mask.width, of.values.width})),
      v(of.v ? outputs.next({of.keys.width}).data : nullptr) {
  if (v) std::fill_n(v, keys.width, 0.0f);
}

const Panels<1>* PackedKeys::exponentials_for(Input queries) {
  if (!is_in_range_) is_in_range_ = is_in_range(keys_);
  if (!*is_in_range_ || !is_in_range(queries)) return nullptr;
  if (!exponentials_) {
    const Panels<1>& keys = packed(exponentials_);
    float* values = keys.row(0, 0);
    for_lanes(keys.panels() * keys.height * kPanelWidth, [=](Lanes at) { at.set(values, exp(2 * at(values))); });
  }
  return &*exponentials_;
}

Memory::Memory(const Memories& memories, Size example)
    : real(memories.mask[example]), rows{example * memories.mask.width, memories.mask.width}, v(memories.v) {
  Range used = rows;
  while (used.count && !real[used.count - 1]) --used.count;
  keys = memories.keys.rows(used), values = memories.values.rows(used);
}

MemoryForward::MemoryForward(const Memories& memories, Size example)
    : memory_(memories, example), keys_(memory_.keys, /*transposed=*/true), values_(memory_.values) {}

void MemoryForward::attend(Input queries, Output weights, Output pooled) {
  const Size count = memory_.keys.height;
  const Output scores = weights.columns({0, count});
  clear(weights.columns({count, weights.width - count}));
  if (memory_.v) {
    const Panels<1>* exponentials = keys_.exponentials_for(queries);
    const Panels<1>& keys = exponentials ? *exponentials : keys_.plain();
    const Matrix terms = prepared(queries, exponentials);
    for_query_groups(queries.height, exponentials, [&]<bool kFactored, int kRows>(Range rows) {
      score_rows<kFactored, kRows>(terms.rows(rows), keys, memory_.v, scores.rows(rows));
    });
  } else {
    multiply(queries, keys_.factor(), scores);
  }
  for (Size row = 0; row < queries.height; ++row) softmax(scores[row], memory_.real, count, score_scale(memory_));
  multiply(scores, values_, pooled);
}

MemoryBackward::MemoryBackward(const Memories& memories, Size example)
    : memory_(memories, example),
      keys_(memory_.keys, /*transposed=*/false),
      values_transposed_(Packed::transposed(memory_.values)),
      key_slopes_(memory_.v ? memory_.keys.height : 0, memory_.keys.width),
      d_keys_(memory_.v ? 0 : memory_.keys.height, memory_.keys.width),
      d_v_(1, memory_.keys.width) {}

void MemoryBackward::undo(Input queries, Input weights, Input d_pooled, Output d_queries) {
  const Matrix d_scores(queries.height, memory_.keys.height);
  multiply(d_pooled, values_transposed_, d_scores);
  for (Size row = 0; row < queries.height; ++row)
    softmax_backward(weights[row], d_scores[row], d_scores.width, score_scale(memory_));
  if (!memory_.v) {
    multiply(d_scores, keys_.factor(), d_queries);
    return add_transposed_product(d_scores, queries, d_keys_);
  }
  const Panels<1>* exponentials = keys_.exponentials_for(queries);
  const Panels<1>& keys = exponentials ? *exponentials : keys_.plain();
  const Matrix terms = prepared(queries, exponentials);
  for_query_groups(queries.height, exponentials, [&]<bool kFactored, int kRows>(Range rows) {
    slope_rows<kFactored, kRows>(terms.rows(rows), keys, d_scores.rows(rows), d_queries.rows(rows), key_slopes_,
                                 d_v_.data);
  });
  for (Size row = 0; row < queries.height; ++row) {
    for_lanes(queries.width, [&](Lanes at) { at.set(d_queries[row], 4 * at(memory_.v) * at(d_queries[row])); });
  }
}

void MemoryBackward::finish(Input weights, Input d_pooled, const MemoryGradients& gradients) const {
  const Output d_keys = gradients.keys.rows(memory_.rows), d_values = gradients.values.rows(memory_.rows);
  clear(d_keys), clear(d_values);
  add_transposed_product(weights.columns({0, memory_.keys.height}), d_pooled, d_values);
  if (!memory_.v) return copy(d_keys_, d_keys);
  for_lanes(d_keys.width, [&](Lanes at) {
    const float* slopes = key_slopes_.column(at.first);
    for (Size j = 0; j < key_slopes_.height; ++j) at.set(d_keys[j], 4 * at(memory_.v) * load(slopes + j * kPanelWidth));
    // The gradient of a softmax's scores sums to zero, so the 1 of 1 - 2r adds nothing.
    at.add(gradients.v, -2 * at(d_v_.data));
  });
}

}  // namespace rcqa
