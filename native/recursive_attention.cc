// One direction of an RNN whose input at each step comes from attention that reads its state.
#include "cell.h"
#include "kernels.h"
#include "memory.h"

namespace rcqa {
namespace {

// The inputs that both kernels start with.
struct Layer {
  explicit Layer(Call& call)
      : mask(call.inputs.next<bool>({kAny, kAny})),
        batch(mask.height),
        time(mask.width),
        projects(call.option("projects")),
        memories(call.inputs, batch, call.option("additive")),
        query_size(memories.keys.width),
        value_size(memories.values.width),
        queries(call.inputs.next({batch, time, query_size})),
        tokens(call.inputs.next({batch, time, kAny})),
        width(tokens.width + (projects ? 0 : value_size)),
        token_gates(projects ? Input{} : Input(call.inputs.next({batch, time, width}))),
        projection(projects ? Input(call.inputs.next({value_size, width})) : Input{}),
        gate(call.inputs.next({projects ? width : value_size, width})),
        cell(Cell::read(call.inputs, call.option("lstm"), width)),
        state_query(call.inputs.next({cell.size, query_size})),
        schedule(mask, call.option("reverse")) {}

  // A visit's row of the tape: the cell's own, then the query, the weighted sum, the cell's input and its gate.
  template <class Rows>
  struct Kept {
    Rows cell, query, pooled, ungated, gate;
  };
  template <class Rows>
  Kept<Rows> split(Rows tape) const {
    const Range own{0, cell.tape_width()}, query{own.end(), query_size}, pooled{query.end(), value_size};
    const Range ungated{pooled.end(), width};
    return {tape.columns(own), tape.columns(query), tape.columns(pooled), tape.columns(ungated),
            tape.columns({ungated.end(), width})};
  }
  Size tape_width() const { return cell.tape_width() + query_size + value_size + 2 * width; }

  template <class Attender>
  std::vector<Attender> each_memory() const {
    std::vector<Attender> result;
    for (Size example = 0; example < batch; ++example) result.emplace_back(memories, example);
    return result;
  }

  Mask mask;
  Size batch, time;
  bool projects;
  Memories memories;
  Size query_size, value_size;
  Input queries, tokens;
  Size width;
  Input token_gates, projection, gate;
  Cell cell;
  Input state_query;
  Schedule schedule;
};

void multiply_elements(Input a, Input b, Output result) {
  for (Size row = 0; row < a.height; ++row) {
    for_lanes(a.width, [x = a[row], y = b[row], z = result[row]](Lanes at) { at.set(z, at(x) * at(y)); });
  }
}

}  // namespace

// Gives the outputs, the attention's weights and a tape.
void recursive_attention_forward(Call& call) {
  const Layer in(call);
  const Output outputs = call.outputs.next({in.batch, in.time, in.cell.size});
  const Output weights = call.outputs.next({in.batch, in.time, in.memories.mask.width});
  const Tape tape(call.outputs.next({call.option("keep") ? outputs.height : 0, in.tape_width()}), in.schedule);
  clear_padding(outputs, in.mask), clear_padding(weights, in.mask);

  auto memories = in.each_memory<MemoryForward>();
  const Packed state_query(in.state_query), projection(in.projection), gate(in.gate);
  const Matrix x(kChunkRows, in.width);
  CellForward pass(in.cell, {in.width}, in.schedule);
  for (const auto& chunk : in.schedule.chunks) {
    for (const Range step : chunk.steps) {
      const Indices tokens = in.schedule.tokens(step), examples = in.schedule.examples(step);
      const auto kept = in.split(tape.rows(chunk).rows(chunk.within(step)));
      copy(in.queries.rows(tokens), kept.query);
      add_product(pass.begin(step), state_query, kept.query);
      for (Size i = 0; i < step.count; ++i) {
        const Range one{i, 1};
        memories[examples[i]].attend(kept.query.rows(one), weights.rows(tokens).rows(one), kept.pooled.rows(one));
      }
      copy(in.tokens.rows(tokens), kept.ungated);
      if (in.projects) {
        add_product(kept.pooled, projection, kept.ungated);
        multiply(kept.ungated, gate, kept.gate);
      } else {
        copy(kept.pooled, kept.ungated.columns({in.tokens.width, in.value_size}));
        copy(in.token_gates.rows(tokens), kept.gate);
        add_product(kept.pooled, gate, kept.gate);
      }
      for (Size i = 0; i < step.count; ++i) {
        for_lanes(in.width, [row = kept.gate[i]](Lanes at) { at.set(row, sigmoid(at(row))); });
      }
      multiply_elements(kept.ungated, kept.gate, x);
      pass.project({x.top(step.count)}, kept.cell);
      pass.finish(step, kept.cell, outputs);
    }
  }
}

// Also takes the forward kernel's outputs, and the gradient of the first. Gives the gradient of every float input.
void recursive_attention_backward(Call& call) {
  const Layer in(call);
  const Input outputs = call.inputs.next({in.batch, in.time, in.cell.size});
  const Input weights = call.inputs.next({in.batch, in.time, in.memories.mask.width});
  const Input tape = call.inputs.next({outputs.height, in.tape_width()});
  const Input d_outputs = call.inputs.next({in.batch, in.time, in.cell.size});
  const MemoryGradients d_memories(call.outputs, in.memories);
  const Output d_queries = call.outputs.next({in.batch, in.time, in.query_size});
  const Output d_tokens = call.outputs.next({in.batch, in.time, in.tokens.width});
  const Output d_token_gates = in.projects ? Output{} : call.outputs.next({in.batch, in.time, in.width});
  const Output d_projection = in.projects ? call.outputs.next({in.value_size, in.width}) : Output{};
  const Output d_gate = call.outputs.next({in.gate.height, in.width});
  for (const Output& each : {d_queries, d_tokens, d_token_gates}) clear_padding(each, in.mask);
  clear(d_projection), clear(d_gate);

  auto memories = in.each_memory<MemoryBackward>();
  const Packed to_x = Packed::transposed(in.cell.input), to_state = Packed::transposed(in.state_query);
  const Packed from_gate = Packed::transposed(in.gate), from_projection = Packed::transposed(in.projection);
  const Matrix d_pooled(outputs.height, in.value_size), d_state_query(in.cell.size, in.query_size);
  const Matrix x(kChunkRows, in.width), d_ungated(kChunkRows, in.width), d_logits(kChunkRows, in.width);
  CellBackward pass(in.cell, in.schedule, outputs, d_outputs);
  for (auto chunk = in.schedule.chunks.rbegin(); chunk != in.schedule.chunks.rend(); ++chunk) {
    pass.begin(*chunk);
    for (auto step = chunk->steps.rbegin(); step != chunk->steps.rend(); ++step) {
      const Indices tokens = in.schedule.tokens(*step), examples = in.schedule.examples(*step);
      const Range rows = chunk->within(*step);
      const auto kept = in.split(tape.rows(*step));
      const Output d_y = d_ungated.rows(rows), d_logit = d_logits.rows(rows), d_sum = d_pooled.rows(tokens);
      pass.undo(*chunk, *step, kept.cell);
      multiply(pass.d_gates().rows(rows), to_x, d_y);
      for (Size i = 0; i < step->count; ++i) {
        for_lanes(in.width, [&](Lanes at) {
          const Vector gate = at(kept.gate[i]), d = at(d_y[i]) * gate;
          at.set(d_logit[i], d * at(kept.ungated[i]) * (1 - gate));
          at.set(d_y[i], d);
        });
      }
      if (in.projects) {
        add_product(d_logit, from_gate, d_y);
        multiply(d_y, from_projection, d_sum);
      } else {
        copy(d_logit, d_token_gates.rows(tokens));
        copy(d_y.columns({in.tokens.width, in.value_size}), d_sum);
        add_product(d_logit, from_gate, d_sum);
      }
      copy(d_y.columns({0, in.tokens.width}), d_tokens.rows(tokens));
      for (Size i = 0; i < step->count; ++i) {
        const Indices token = tokens.subspan(i, 1);
        memories[examples[i]].undo(kept.query.rows(Range{i, 1}), weights.rows(token), d_pooled.rows(token),
                                   d_queries.rows(token));
      }
      add_product(d_queries.rows(tokens), to_state, pass.d_previous(*step));
    }
    // The weights' gradients wait for a whole chunk, and the values' for the end, to be taken as large products.
    const Size count = chunk->visits.count;
    const auto kept = in.split(tape.rows(chunk->visits));
    multiply_elements(kept.ungated, kept.gate, x);
    pass.finish(*chunk, {x.top(count)});
    add_transposed_product(pass.previous().rows(Range{0, count}), d_queries.rows(in.schedule.tokens(chunk->visits)),
                           d_state_query);
    add_transposed_product(in.projects ? kept.ungated : kept.pooled, d_logits.top(count), d_gate);
    if (in.projects) add_transposed_product(kept.pooled, d_ungated.top(count), d_projection);
  }
  for (Size example = 0; example < in.batch; ++example) {
    const std::vector<Size> tokens = real_tokens(in.mask, example);
    memories[example].finish(weights.rows(tokens), d_pooled.rows(tokens), d_memories);
  }
  pass.gradient.write(call.outputs);
  copy(d_state_query, call.outputs.next({in.cell.size, in.query_size}));
}

}  // namespace rcqa
