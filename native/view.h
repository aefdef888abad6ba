// Matrices as the kernels see them: views of rows that may lie anywhere, and scratch space.
#pragma once

#include <algorithm>
#include <span>
#include <type_traits>
#include <vector>

#include "vector.h"

namespace rcqa {

using Indices = std::span<const Size>;

struct Range {
  Size first, count;

  Size end() const { return first + count; }
};

// The i-th of `parts` nearly equal parts of `total`.
inline Range share(Size total, Size parts, Size i) {
  return {total * i / parts, total * (i + 1) / parts - total * i / parts};
}

inline Size ceil_div(Size value, Size step) { return (value + step - 1) / step; }

template <class T>
struct View {
  T* data = nullptr;
  Size height = 0, width = 0, stride = 0;
  const Size* index = nullptr;  // Where each row is, if they are not in order.

  T* operator[](Size row) const { return data + stride * (index ? index[row] : row); }

  View rows(Range range) const {
    if (index) return {data, range.count, width, stride, index + range.first};
    return {data + stride * range.first, range.count, width, stride};
  }
  // Only for a view whose rows are in order.
  View rows(Indices chosen) const { return {data, std::ssize(chosen), width, stride, chosen.data()}; }
  View columns(Range range) const { return {data + range.first, height, range.count, stride, index}; }

  operator View<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, height, width, stride, index};
  }
};

using Input = View<const float>;
using Output = View<float>;
using Mask = View<const bool>;

// Zeroed scratch space whose rows start on a vector's boundary.
class Matrix : public Output {
 public:
  Matrix(Size rows, Size columns) : storage_(rows * ceil_div(columns, kLanes) + 1) {
    data = reinterpret_cast<float*>(storage_.data());
    height = rows, width = columns, stride = ceil_div(columns, kLanes) * kLanes;
  }
  Matrix(Matrix&&) = default;
  Matrix& operator=(Matrix&&) = default;

  Output top(Size count) const { return rows(Range{0, count}); }

 private:
  struct alignas(sizeof(Vector)) Block {
    float lanes[kLanes];
  };
  std::vector<Block> storage_;
};

inline void clear(Output target) {
  for (Size row = 0; row < target.height; ++row) std::fill_n(target[row], target.width, 0.0f);
}

inline void copy(Input source, Output target) {
  for (Size row = 0; row < source.height; ++row) std::copy_n(source[row], source.width, target[row]);
}

// Adds every row of `source` to `total`.
inline void add_rows(Input source, float* total) {
  for (Size row = 0; row < source.height; ++row) {
    for_lanes(source.width, [&, values = source[row]](Lanes at) { at.add(total, at(values)); });
  }
}

// An example's real tokens, as rows of a [batch * time] matrix.
inline std::vector<Size> real_tokens(Mask mask, Size example) {
  std::vector<Size> rows;
  for (Size t = 0; t < mask.width; ++t) {
    if (mask[example][t]) rows.push_back(example * mask.width + t);
  }
  return rows;
}

inline void clear_padding(Output target, Mask mask) {
  for (Size row = 0; row < target.height; ++row) {
    if (!mask.data[row]) std::fill_n(target[row], target.width, 0.0f);
  }
}

}  // namespace rcqa
