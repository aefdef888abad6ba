// What one example attends to. The equations are those of rcqa_jax/ops/attention.py.
#pragma once

#include <optional>

#include "call.h"
#include "products.h"

namespace rcqa {

// A batch's memories, as both attention kernels take them.
struct Memories {
  Memories(Operands& inputs, Size batch, bool is_additive);

  Mask mask;
  Input keys, values;
  const float* v;  // null for scores by dot product
};

struct MemoryGradients {
  MemoryGradients(Operands& outputs, const Memories& memories);

  Output keys, values;
  float* v;
};

// One example's keys, packed for dot products, or for additive scores as they are or as e^(2 key).
class PackedKeys {
 public:
  PackedKeys(Input keys, bool transposed) : keys_(keys), transposed_(transposed) {}

  const Packed& factor() { return packed(factor_); }
  const Panels<1>& plain() { return packed(plain_); }
  // Null if a key or a query is too large for its exponential.
  const Panels<1>* exponentials_for(Input queries);

 private:
  template <class Layout>
  const Layout& packed(std::optional<Layout>& kept) const {
    return kept ? *kept : kept.emplace(transposed_ ? Layout::transposed(keys_) : Layout(keys_));
  }

  Input keys_;
  bool transposed_;
  std::optional<bool> is_in_range_;
  std::optional<Packed> factor_;
  std::optional<Panels<1>> plain_, exponentials_;
};

// An example's share of the memories, up to its last real key.
struct Memory {
  Memory(const Memories& memories, Size example);

  const bool* real;
  Range rows;
  Input keys, values;
  const float* v;
};

class MemoryForward {
 public:
  MemoryForward(const Memories& memories, Size example);

  void attend(Input queries, Output weights, Output pooled);

 private:
  Memory memory_;
  PackedKeys keys_;
  Packed values_;
};

class MemoryBackward {
 public:
  MemoryBackward(const Memories& memories, Size example);

  // Gives the queries' gradient, and collects that of the keys and of v.
  void undo(Input queries, Input weights, Input d_pooled, Output d_queries);
  // Writes the example's gradients, given the weights and `d_pooled` of all its queries.
  void finish(Input weights, Input d_pooled, const MemoryGradients& gradients) const;

 private:
  Memory memory_;
  PackedKeys keys_;
  Packed values_transposed_;
  Panels<1> key_slopes_;
  Matrix d_keys_, d_v_;
};

}  // namespace rcqa
