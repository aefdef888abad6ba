// The one file that knows the instruction set: a vector of floats, and the functions that the kernels apply to it.
#pragma once

#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

#define RCQA_INLINE inline __attribute__((always_inline))

namespace rcqa {

using Size = std::int64_t;

// RCQA_EMULATE_AVX512 gives the widest vectors and tiles on any CPU, slowly, so that tests can reach them.
#if defined(__AVX512F__) || defined(RCQA_EMULATE_AVX512)
inline constexpr int kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kLanes = 4, kRegisters = 32;
#else
inline constexpr int kLanes = 4, kRegisters = 16;
#endif

using Vector = float __attribute__((vector_size(4 * kLanes)));
using Integers = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * kLanes)));

RCQA_INLINE Vector broadcast(float value) { return value - Vector{}; }

RCQA_INLINE Integers lane_numbers() {
  Integers numbers{};
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

RCQA_INLINE Vector load(const float* source) {
  Vector value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

RCQA_INLINE void store(float* target, Vector value) { std::memcpy(target, &value, sizeof value); }

// These two touch only the first `count` floats. The other lanes load as zero.
RCQA_INLINE Vector load(const float* source, int count) {
  if (count == kLanes) return load(source);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1u << count) - 1), source);
#elif defined(__AVX2__) && !defined(RCQA_EMULATE_AVX512)
  return _mm256_maskload_ps(source, reinterpret_cast<__m256i>(lane_numbers() < count));
#else
  Vector value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = source[lane];
  return value;
#endif
}

RCQA_INLINE void store(float* target, Vector value, int count) {
  if (count == kLanes) return store(target, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(target, static_cast<__mmask16>((1u << count) - 1), value);
#elif defined(__AVX2__) && !defined(RCQA_EMULATE_AVX512)
  _mm256_maskstore_ps(target, reinterpret_cast<__m256i>(lane_numbers() < count), value);
#else
  for (int lane = 0; lane < count; ++lane) target[lane] = value[lane];
#endif
}

// The columns of a row that one vector covers.
struct Lanes {
  Size first;
  int count;

  RCQA_INLINE Vector operator()(const float* row) const { return load(row + first, count); }
  RCQA_INLINE void set(float* row, Vector value) const { store(row + first, value, count); }
  RCQA_INLINE void add(float* row, Vector value) const { set(row, (*this)(row) + value); }
};

template <class Body>
inline __attribute__((flatten)) void for_lanes(Size width, Body body) {
  Size first = 0;
  for (; first + kLanes <= width; first += kLanes) body(Lanes{first, kLanes});
  if (first < width) body(Lanes{first, static_cast<int>(width - first)});
}

RCQA_INLINE float sum(Vector values) {
  float total = 0;
  for (int lane = 0; lane < kLanes; ++lane) total += values[lane];
  return total;
}

// NaN fails both comparisons, and so passes through.
RCQA_INLINE Vector clamp(Vector x, float limit) {
  x = broadcast(limit) < x ? broadcast(limit) : x;
  return broadcast(-limit) > x ? broadcast(-limit) : x;
}

// e^x as power * (1 + excess). Kept apart, the two give e^x - 1 without cancellation.
struct Exponential {
  Vector power, excess;

  explicit RCQA_INLINE Exponential(Vector x) {
    // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the exponent's bias.
    constexpr float kRounder = 12582912.0f + 127;
    constexpr float kLog2E = 1.44269504f, kLn2High = 0.693145752f, kLn2Low = 1.42860677e-6f;
    const Vector rounded = x * kLog2E + kRounder, n = rounded - kRounder;
    const Vector r = x - n * kLn2High - n * kLn2Low, r2 = r * r;
    // Taylor's series to r^7, which is exact in float32 for |r| <= ln(2) / 2. Its halves are evaluated side by side.
    const Vector low = (1.0f / 2 + r * (1.0f / 6)), middle = 1.0f / 24 + r * (1.0f / 120);
    const Vector high = 1.0f / 720 + r * (1.0f / 5040);
    excess = r + r2 * (low + r2 * (middle + r2 * high));
    power = reinterpret_cast<Vector>(reinterpret_cast<Bits>(rounded) << 23);
  }
};

// Exact while the result is a normal float32, and constant beyond.
RCQA_INLINE Vector exp(Vector x) {
  const Exponential e(clamp(x, 87));
  return e.power * e.excess + e.power;
}

RCQA_INLINE Vector sigmoid(Vector x) { return 1 / (1 + exp(-x)); }

RCQA_INLINE Vector tanh(Vector x) {
  const Exponential e(clamp(x + x, 20));
  const Vector less_one = e.power * e.excess + (e.power - 1);
  return less_one / (less_one + 2);
}

}  // namespace rcqa
