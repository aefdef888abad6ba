// Attention of every real token over its example's memory: scores, softmax and weighted sum.
#include "kernels.h"
#include "memory.h"

namespace rcqa {
namespace {

// The inputs that both kernels start with.
struct Attention {
  explicit Attention(Call& call)
      : mask(call.inputs.next<bool>({kAny, kAny})),
        batch(mask.height),
        time(mask.width),
        memories(call.inputs, batch, call.option("additive")),
        queries(call.inputs.next({batch, time, memories.keys.width})) {}

  Mask mask;
  Size batch, time;
  Memories memories;
  Input queries;
};

}  // namespace

// Gives the weighted sums and the weights.
void attention_forward(Call& call) {
  const Attention in(call);
  const Output pooled = call.outputs.next({in.batch, in.time, in.memories.values.width});
  const Output weights = call.outputs.next({in.batch, in.time, in.memories.mask.width});
  clear_padding(pooled, in.mask), clear_padding(weights, in.mask);
  for (Size example = 0; example < in.batch; ++example) {
    const std::vector<Size> tokens = real_tokens(in.mask, example);
    MemoryForward(in.memories, example).attend(in.queries.rows(tokens), weights.rows(tokens), pooled.rows(tokens));
  }
}

// Also takes the weights and the sums' gradient. Gives the gradients of the memory and of the queries.
void attention_backward(Call& call) {
  const Attention in(call);
  const Input weights = call.inputs.next({in.batch, in.time, in.memories.mask.width});
  const Input d_pooled = call.inputs.next({in.batch, in.time, in.memories.values.width});
  const MemoryGradients gradients(call.outputs, in.memories);
  const Output d_queries = call.outputs.next({in.batch, in.time, in.queries.width});
  clear_padding(d_queries, in.mask);
  for (Size example = 0; example < in.batch; ++example) {
    const std::vector<Size> tokens = real_tokens(in.mask, example);
    MemoryBackward memory(in.memories, example);
    memory.undo(in.queries.rows(tokens), weights.rows(tokens), d_pooled.rows(tokens), d_queries.rows(tokens));
    memory.finish(weights.rows(tokens), d_pooled.rows(tokens), gradients);
  }
}

}  // namespace rcqa
