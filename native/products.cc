#include "products.h"

#include <array>
#include <utility>

namespace rcqa {
namespace {

// So many rows of a panel fit in the first-level cache beside the rows that stream past them.
constexpr Size kDepth = std::min(256, 4096 / kPanelWidth);
// The columns of `a` that a transposed product gathers at once: whole tiles, and whole vectors.
constexpr int kStrip = 4 * kTileRows;

using Factors = Words<kTermsInWord>;

// Word (row, k) of the left-hand matrix, for the rows of one tile.
struct ByRows {
  const float* rows[kTileRows];

  RCQA_INLINE float operator()(int row, Size k) const { return rows[row][k]; }
};

struct ByColumns {
  const float* strip;

  RCQA_INLINE float operator()(int row, Size k) const { return strip[k * kStrip + row]; }
};

// Where a tile's rows go. Each starts from what `start` points at, which may be the result itself.
struct Destination {
  const float* start[kTileRows];
  float* result[kTileRows];
};

template <class Left, int kRows, int kVectors>
void tile(const Left& left, const float* panel, Size depth, const Destination& to, Range columns) {
  const Left a = left;
  const auto lanes = [&](int vector) {
    const Size count = vector + 1 < kVectors ? kLanes : columns.count - vector * kLanes;
    return Lanes{columns.first + vector * kLanes, static_cast<int>(count)};
  };
  Vector sums[kRows][kVectors];
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i)
    sums[i / kVectors][i % kVectors] = lanes(i % kVectors)(to.start[i / kVectors]);
#pragma GCC unroll 4
  for (Size k = 0; k < depth; ++k) {
    Vector b[kVectors];
#pragma GCC unroll 2
    for (int vector = 0; vector < kVectors; ++vector) b[vector] = load(panel + k * kPanelWidth + vector * kLanes);
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      Vector& sum = sums[i / kVectors][i % kVectors];
      sum = Factors::multiply_add(sum, a(i / kVectors, k), b[i % kVectors]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i)
    lanes(i % kVectors).set(to.result[i / kVectors], sums[i / kVectors][i % kVectors]);
}

template <class Left, int... kIndex>
constexpr auto tiles_of_every_size(std::integer_sequence<int, kIndex...>) {
  return std::array{&tile<Left, kIndex / kPanelVectors + 1, kIndex % kPanelVectors + 1>...};
}

template <class Left>
struct Tile {
  Left left;
  Destination to;
  Size rows;

  void run(const Packed& b, Size panel, Range depth) const {
    static constexpr auto kTiles =
        tiles_of_every_size<Left>(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
    const Range columns = b.columns_of(panel);
    kTiles[(rows - 1) * kPanelVectors + (columns.count - 1) / kLanes](left, b.row(panel, depth.first), depth.count, to,
                                                                      columns);
  }
};

// result = start + a b, for at most kChunkRows rows and kDepth words of `a`.
void block_product(Input a, Range depth, const Packed& b, Input start, Output result) {
  // Tiles are of nearly equal height, because a short one waits on its own sums.
  Tile<ByRows> tiles[kChunkRows / kTileRows];
  const Size count = ceil_div(a.height, kTileRows);
  for (Size i = 0, row = 0; i < count; ++i) {
    tiles[i].rows = a.height / count + (i < a.height % count);
    for (Size slot = 0; slot < tiles[i].rows; ++slot, ++row) {
      tiles[i].left.rows[slot] = a[row] + depth.first;
      tiles[i].to.start[slot] = start[row];
      tiles[i].to.result[slot] = result[row];
    }
  }
  for (Size panel = 0; panel < b.panels(); ++panel) {
    for (Size i = 0; i < count; ++i) tiles[i].run(b, panel, depth);
  }
}

void product(Input a, const Packed& b, Input start, Output result) {
  const Size chunks = ceil_div(a.height, kChunkRows), blocks = std::max<Size>(ceil_div(b.height, kDepth), 1);
  const Matrix scratch = scratch_for_words<kTermsInWord>(std::min(a.height, kChunkRows), a.width);
  for (Size chunk = 0; chunk < chunks; ++chunk) {
    const Range rows = share(a.height, chunks, chunk);
    const Input words = Factors::along(a.rows(rows), scratch);
    for (Size block = 0; block < blocks; ++block) {
      block_product(words, share(words.width, blocks, block), b, (block ? result : start).rows(rows),
                    result.rows(rows));
    }
  }
}

}  // namespace

template <int kTerms>
void Panels<kTerms>::assign(Input source) {
  height = ceil_div(source.height, kTerms);
  for (Size k = 0; k < height; ++k) {
    for_lanes(width, [source, k, first = row(0, k), step = height * kPanelWidth](Lanes at) {
      store(first + at.first / kPanelWidth * step + at.first % kPanelWidth, Words<kTerms>::down(source, k, at));
    });
  }
}

template <int kTerms>
Panels<kTerms> Panels<kTerms>::transposed(Input source) {
  Panels packed(source.width, source.height);
  const Matrix scratch = scratch_for_words<kTerms>(1, source.width);
  for (Size column = 0; column < packed.width; ++column) {
    float* target = packed.column(column);
    const float* words = Words<kTerms>::along(source.rows(Range{column, 1}), scratch)[0];
    for (Size k = 0; k < packed.height; ++k) target[k * kPanelWidth] = words[k];
  }
  return packed;
}

template class Panels<1>;
#if defined(__AVX512BF16__)
template class Panels<2>;
#endif

void multiply(Input a, const Packed& b, Output result, const float* bias) {
  const Matrix zeros(1, b.width);
  product(a, b, Input{bias ? bias : zeros.data, a.height, b.width, 0}, result);
}

void add_product(Input a, const Packed& b, Output result) { product(a, b, result, result); }

void add_transposed_product(Input a, const Packed& b, Output result) {
  alignas(64) float strip[kChunkRows * kStrip];
  for (Size first = 0; first < a.width; first += kStrip) {
    const Size width = std::min<Size>(kStrip, a.width - first), count = ceil_div(width, kTileRows);
    for (Size k = 0; k < b.height; ++k) {
      for_lanes(width, [&, columns = a.columns({first, width})](Lanes at) {
        store(strip + k * kStrip + at.first, Factors::down(columns, k, at));
      });
    }
    Tile<ByColumns> tiles[kStrip / kTileRows];
    for (Size i = 0; i < count; ++i) {
      const Range rows = share(width, count, i);
      tiles[i].left.strip = strip + rows.first;
      tiles[i].rows = rows.count;
      for (Size slot = 0; slot < rows.count; ++slot) {
        tiles[i].to.start[slot] = tiles[i].to.result[slot] = result[first + rows.first + slot];
      }
    }
    for (Size panel = 0; panel < b.panels(); ++panel) {
      for (Size i = 0; i < count; ++i) tiles[i].run(b, panel, {0, b.height});
    }
  }
}

void add_transposed_product(Input a, Input b, Output result) {
  Packed packed(std::min(b.height, kChunkRows), b.width);
  for (Size chunk = 0, chunks = ceil_div(b.height, kChunkRows); chunk < chunks; ++chunk) {
    packed.assign(b.rows(share(b.height, chunks, chunk)));
    add_transposed_product(a.rows(share(b.height, chunks, chunk)), packed, result);
  }
}

}  // namespace rcqa
