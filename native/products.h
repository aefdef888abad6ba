// Matrix products for the sizes of a recurrent network: a few hundred columns, and rows that skip the padding.
//
// Each element is summed in one fixed order, so a row's result does not depend on the rows beside it.
#pragma once

#include "factors.h"

namespace rcqa {

// A tile of the result stays in registers: kTileRows rows of one panel.
inline constexpr int kPanelVectors = 2, kPanelWidth = kPanelVectors * kLanes;
inline constexpr int kTileRows = kRegisters == 32 ? 8 : 6;
// How many tokens are worked on at once, so that all that is computed from them stays in the cache.
inline constexpr Size kChunkRows = 192;

// A matrix of words, cut into panels of columns that are each contiguous. Columns past its width are zero.
template <int kTerms>
class Panels {
 public:
  // Room for `most_rows` of a matrix, to be filled by `assign`.
  Panels(Size most_rows, Size width)
      : height(ceil_div(most_rows, kTerms)), width(width), panels_(panels() * height, kPanelWidth) {}
  explicit Panels(Input source) : Panels(source.height, source.width) { assign(source); }
  static Panels transposed(Input source);

  void assign(Input source);

  Size panels() const { return ceil_div(width, kPanelWidth); }
  Range columns_of(Size panel) const {
    return {panel * kPanelWidth, std::min<Size>(kPanelWidth, width - panel * kPanelWidth)};
  }
  // kPanelWidth words, which the panel's next row follows.
  float* row(Size panel, Size row) const { return panels_.data + (panel * height + row) * kPanelWidth; }
  // The top of a column, whose words are kPanelWidth apart.
  float* column(Size column) const { return row(column / kPanelWidth, 0) + column % kPanelWidth; }

  Size height, width;

 private:
  Matrix panels_;
};

// The right-hand matrix of a product.
using Packed = Panels<kTermsInWord>;

// result = a b, plus `bias` in every row if there is one.
void multiply(Input a, const Packed& b, Output result, const float* bias = nullptr);
// result += a b
void add_product(Input a, const Packed& b, Output result);
// result += a^T b. A packed `b` has at most kChunkRows rows.
void add_transposed_product(Input a, Input b, Output result);
void add_transposed_product(Input a, const Packed& b, Output result);

}  // namespace rcqa
