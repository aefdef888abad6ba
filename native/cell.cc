#include "cell.h"

namespace rcqa {
namespace {

// Each function below is one visit. Its gates lie side by side, `n` floats each. Gates are activated in a loop of their
// own, whose short, independent iterations overlap.

void activate_sigmoids(Size width, float* gates, const float* from_state) {
  for_lanes(width, [=](Lanes at) { at.set(gates, sigmoid(at(gates) + at(from_state))); });
}

void gru_forward(Size n, float* tape, const float* from_state, float* h) {
  float *reset = tape, *update = tape + n, *candidate = tape + 2 * n, *scaled = tape + 3 * n;
  activate_sigmoids(2 * n, tape, from_state);
  for_lanes(n, [=](Lanes at) {
    const Vector share = at(from_state + 2 * n), c = tanh(at(candidate) + at(reset) * share);
    at.set(h, c + at(update) * (at(h) - c));
    at.set(candidate, c);
    at.set(scaled, share);
  });
}

void gru_backward(Size n, const float* tape, const float* previous, const float* d_output, float* d_h, float* d_gates,
                  float* d_state_gates) {
  for_lanes(n, [=](Lanes at) {
    const Vector r = at(tape), z = at(tape + n), c = at(tape + 2 * n), d = at(d_output) + at(d_h);
    const Vector d_c = d * (1 - z) * (1 - c * c);
    const Vector d_r = d_c * at(tape + 3 * n) * r * (1 - r), d_z = d * (at(previous) - c) * z * (1 - z);
    at.set(d_h, d * z);
    at.set(d_gates, d_r), at.set(d_gates + n, d_z), at.set(d_gates + 2 * n, d_c);
    at.set(d_state_gates, d_r), at.set(d_state_gates + n, d_z), at.set(d_state_gates + 2 * n, d_c * r);
  });
}

void lstm_forward(Size n, float* tape, const float* from_state, float* h, float* memory) {
  float *write = tape, *forget = tape + n, *candidate = tape + 2 * n, *read = tape + 3 * n, *earlier = tape + 4 * n;
  activate_sigmoids(2 * n, tape, from_state);
  activate_sigmoids(n, read, from_state + 3 * n);
  for_lanes(n, [=](Lanes at) {
    const Vector c = tanh(at(candidate) + at(from_state + 2 * n)), m = at(memory);
    at.set(memory, at(forget) * m + at(write) * c);
    at.set(candidate, c);
    at.set(earlier, m);
  });
  for_lanes(n, [=](Lanes at) { at.set(h, at(read) * tanh(at(memory))); });
}

void lstm_backward(Size n, const float* tape, const float* d_output, float* d_h, float* d_memory, float* d_gates) {
  for_lanes(n, [=](Lanes at) {
    const Vector w = at(tape), f = at(tape + n), c = at(tape + 2 * n), r = at(tape + 3 * n), m = at(tape + 4 * n);
    const Vector squashed = tanh(f * m + w * c), d = at(d_output) + at(d_h);
    const Vector d_m = at(d_memory) + d * r * (1 - squashed * squashed);
    at.set(d_h, Vector{});
    at.set(d_memory, d_m * f);
    at.set(d_gates, d_m * c * w * (1 - w));
    at.set(d_gates + n, d_m * m * f * (1 - f));
    at.set(d_gates + 2 * n, d_m * w * (1 - c * c));
    at.set(d_gates + 3 * n, d * squashed * r * (1 - r));
  });
}

// Calls `transfer(array, columns)` with each of a cell's arrays and its place among the joined weights.
template <class Transfer>
void for_each_array(const Cell& cell, Operands& operands, Transfer transfer) {
  const Size n = cell.size;
  for (Size gate = 0; gate < cell.gates(); ++gate) {
    transfer(operands.next({cell.input.height, n}), cell.input.columns({gate * n, n}));
    transfer(operands.next({n, n}), cell.state.columns({gate * n, n}));
    transfer(operands.next({n}), cell.bias.columns({gate * n, n}));
  }
  if (!cell.is_lstm) transfer(operands.next({n}), cell.state_bias.columns({2 * n, n}));
}

}  // namespace

Cell::Cell(bool is_lstm, Size input_size, Size size)
    : is_lstm(is_lstm),
      size(size),
      input(input_size, gates() * size),
      state(size, gates() * size),
      bias(1, gates() * size),
      state_bias(1, gates() * size) {}

Cell Cell::read(Operands& inputs, bool is_lstm, Size input_size) {
  Cell cell(is_lstm, input_size, inputs.peek(1));
  for_each_array(cell, inputs, [](Input array, Output joined) { copy(array, joined); });
  return cell;
}

void Cell::write(Operands& outputs) const {
  for_each_array(*this, outputs, [](Output array, Input joined) { copy(joined, array); });
}

CellForward::CellForward(const Cell& cell, const std::vector<Size>& part_widths, const Schedule& schedule)
    : cell_(cell),
      schedule_(schedule),
      state_(cell.state),
      h_(schedule.batch, cell.size),
      memory_(schedule.batch, cell.size),
      from_state_(std::min(schedule.batch, kChunkRows), cell.state.width) {
  Size first = 0;
  for (const Size width : part_widths) {
    input_.emplace_back(cell.input.rows(Range{first, width}));
    first += width;
  }
}

void CellForward::project(const Parts& x, Output tape) const {
  multiply(x[0], input_[0], tape, cell_.bias.data);
  for (std::size_t part = 1; part < x.size(); ++part) add_product(x[part], input_[part], tape);
}

Input CellForward::begin(Range step) {
  const Indices examples = schedule_.examples(step);
  for (Size i = 0; i < step.count; ++i) {
    if (schedule_.starts(step.first + i))
      clear(h_.rows(examples.subspan(i, 1))), clear(memory_.rows(examples.subspan(i, 1)));
  }
  return h_.rows(examples);
}

void CellForward::finish(Range step, Output tape, Output outputs) {
  const Output h = h_.rows(schedule_.examples(step)), memory = memory_.rows(schedule_.examples(step));
  multiply(h, state_, from_state_.top(step.count), cell_.state_bias.data);
  for (Size i = 0; i < step.count; ++i) {
    if (cell_.is_lstm) {
      lstm_forward(cell_.size, tape[i], from_state_[i], h[i], memory[i]);
    } else {
      gru_forward(cell_.size, tape[i], from_state_[i], h[i]);
    }
  }
  copy(h, outputs.rows(schedule_.tokens(step)));
}

CellBackward::CellBackward(const Cell& cell, const Schedule& schedule, Input outputs, Input d_outputs)
    : gradient(cell.is_lstm, cell.input.height, cell.size),
      cell_(cell),
      schedule_(schedule),
      outputs_(outputs),
      d_outputs_(d_outputs),
      state_transposed_(Packed::transposed(cell.state)),
      packed_gates_(kChunkRows, cell.state.width),
      d_h_(schedule.batch, cell.size),
      d_memory_(schedule.batch, cell.size),
      previous_(kChunkRows, cell.size),
      d_gates_(kChunkRows, cell.state.width),
      d_reset_gates_(cell.is_lstm ? 0 : kChunkRows, cell.state.width),
      d_state_gates_(cell.is_lstm ? d_gates_ : d_reset_gates_) {}

void CellBackward::begin(const Chunk& chunk) { schedule_.gather_previous(chunk.visits, outputs_, previous_); }

void CellBackward::undo(const Chunk& chunk, Range step, Input tape) {
  const Output d_h = d_previous(step), d_memory = d_memory_.rows(schedule_.examples(step));
  const Input d_outputs = d_outputs_.rows(schedule_.tokens(step));
  const Range rows = chunk.within(step);
  for (Size i = 0, row = rows.first; i < step.count; ++i, ++row) {
    if (schedule_.ends(step.first + i)) clear(d_h.rows(Range{i, 1})), clear(d_memory.rows(Range{i, 1}));
    if (cell_.is_lstm) {
      lstm_backward(cell_.size, tape[i], d_outputs[i], d_h[i], d_memory[i], d_gates_[row]);
    } else {
      gru_backward(cell_.size, tape[i], previous_[row], d_outputs[i], d_h[i], d_gates_[row], d_state_gates_[row]);
    }
  }
  add_product(d_state_gates_.rows(rows), state_transposed_, d_h);
}

void CellBackward::finish(const Chunk& chunk, const Parts& x) {
  const Size count = chunk.visits.count, n = cell_.size;
  packed_gates_.assign(d_gates_.top(count));
  add_rows(d_gates_.top(count), gradient.bias.data);
  Size first = 0;
  for (const Input& part : x) {
    add_transposed_product(part, packed_gates_, gradient.input.rows(Range{first, part.width}));
    first += part.width;
  }
  if (!cell_.is_lstm) {
    packed_gates_.assign(d_reset_gates_.top(count));
    add_rows(d_reset_gates_.top(count).columns({2 * n, n}), gradient.state_bias.data + 2 * n);
  }
  add_transposed_product(previous_.top(count), packed_gates_, gradient.state);
}

}  // namespace rcqa
