// A dense layer over the real tokens.
#include "kernels.h"
#include "products.h"

namespace rcqa {
namespace {

// The inputs that both kernels start with.
struct Linear {
  explicit Linear(Call& call) : mask(call.inputs.next<bool>({kAny})) {
    require(call.option("parts") > 0, "a layer needs an input");
    Size size = 0;
    for (Size part = 0; part < call.option("parts"); ++part) {
      x.push_back(call.inputs.next({mask.width, kAny}));
      rows.push_back({size, x.back().width});
      size += x.back().width;
    }
    kernel = call.inputs.next({size, kAny});
    tokens = real_tokens(mask, 0);
  }

  template <class Body>
  void for_chunks(Body body) const {
    for (Size chunk = 0, chunks = ceil_div(std::ssize(tokens), kChunkRows); chunk < chunks; ++chunk) {
      const Range range = share(std::ssize(tokens), chunks, chunk);
      body(Indices(tokens).subspan(range.first, range.count));
    }
  }

  Mask mask;
  std::vector<Input> x;
  std::vector<Range> rows;  // of the kernel, for each part
  Input kernel;
  std::vector<Size> tokens;
};

}  // namespace

// Also takes the bias.
void linear_forward(Call& call) {
  const Linear in(call);
  const Input bias = call.inputs.next({in.kernel.width});
  const Output result = call.outputs.next({in.mask.width, in.kernel.width});
  clear_padding(result, in.mask);
  std::vector<Packed> kernels;
  for (const Range rows : in.rows) kernels.emplace_back(in.kernel.rows(rows));
  in.for_chunks([&](Indices tokens) {
    multiply(in.x[0].rows(tokens), kernels[0], result.rows(tokens), bias.data);
    for (std::size_t part = 1; part < in.x.size(); ++part)
      add_product(in.x[part].rows(tokens), kernels[part], result.rows(tokens));
  });
}

// Also takes the result's gradient. Gives that of each part, of the kernel and of the bias.
// A part's gradient is not computed if its array has no columns.
void linear_backward(Call& call) {
  const Linear in(call);
  const Input d_result = call.inputs.next({in.mask.width, in.kernel.width});
  std::vector<Output> d_x;
  std::vector<Packed> to_part;
  for (const Range rows : in.rows) {
    d_x.push_back(call.outputs.next({in.mask.width, call.outputs.peek(1) ? rows.count : 0}));
    clear_padding(d_x.back(), in.mask);
    to_part.push_back(Packed::transposed(in.kernel.rows(Range{rows.first, d_x.back().width})));
  }
  const Output d_kernel = call.outputs.next({in.kernel.height, in.kernel.width});
  const Output d_bias = call.outputs.next({in.kernel.width});
  clear(d_kernel), clear(d_bias);
  Packed packed(kChunkRows, in.kernel.width);
  in.for_chunks([&](Indices tokens) {
    packed.assign(d_result.rows(tokens));
    add_rows(d_result.rows(tokens), d_bias.data);
    for (std::size_t part = 0; part < in.x.size(); ++part) {
      multiply(d_result.rows(tokens), to_part[part], d_x[part].rows(tokens));
      add_transposed_product(in.x[part].rows(tokens), packed, d_kernel.rows(in.rows[part]));
    }
  });
}

}  // namespace rcqa
