// How a product holds its factors: in 32-bit words, each one float32 or two neighbouring terms rounded to bfloat16.
// Sums are float32 either way. A word has the type of a float, and is only ever copied.
#pragma once

#include "view.h"

namespace rcqa {

template <int kTerms>
struct Words;

template <>
struct Words<1> {
  // The words of `source`'s columns, for its row of words `k`.
  static RCQA_INLINE Vector down(Input source, Size k, Lanes at) { return at(source[k]); }
  // The words of `source`'s rows, which may be put in `scratch`.
  static Input along(Input source, Output /*scratch*/) { return source; }
  static RCQA_INLINE Vector multiply_add(Vector sum, float a, Vector b) { return sum + a * b; }
};

#if defined(__AVX512BF16__)
inline constexpr int kTermsInWord = 2;

template <>
struct Words<2> {
  static RCQA_INLINE Vector down(Input source, Size k, Lanes at) {
    const Vector halves = rounded(at(source[2 * k]), 2 * k + 1 < source.height ? at(source[2 * k + 1]) : Vector{});
    const auto order = reinterpret_cast<__m512i>(lane_numbers() | (lane_numbers() + kLanes) << 16);
    return reinterpret_cast<Vector>(_mm512_permutexvar_epi16(order, reinterpret_cast<__m512i>(halves)));
  }

  static Input along(Input source, Output scratch) {
    const Size whole = source.width / (2 * kLanes) * (2 * kLanes);
    const int rest = static_cast<int>(source.width - whole);
    for (Size row = 0; row < source.height; ++row) {
      const float* from = source[row];
      float* to = scratch[row];
      for (Size i = 0; i < whole; i += 2 * kLanes) store(to + i / 2, rounded(load(from + i), load(from + i + kLanes)));
      if (!rest) continue;
      const Vector high = rest > kLanes ? load(from + whole + kLanes, rest - kLanes) : Vector{};
      store(to + whole / 2, rounded(load(from + whole, std::min(rest, kLanes)), high), (rest + 1) / 2);
    }
    return scratch.rows(Range{0, source.height}).columns({0, ceil_div(source.width, 2)});
  }

  static RCQA_INLINE Vector multiply_add(Vector sum, float a, Vector b) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(_mm512_set1_ps(a)), reinterpret_cast<__m512bh>(b));
  }

 private:
  static RCQA_INLINE Vector rounded(Vector low, Vector high) {
    return reinterpret_cast<Vector>(_mm512_cvtne2ps_pbh(high, low));
  }
};
#else
inline constexpr int kTermsInWord = 1;
#endif

// Room for `Words::along`, which needs none for float32.
template <int kTerms>
Matrix scratch_for_words(Size rows, Size columns) {
  return {kTerms > 1 ? rows : 0, ceil_div(columns, kTerms)};
}

}  // namespace rcqa
