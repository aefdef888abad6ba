// A GRU or an LSTM, stepping through a schedule. The equations are those of rcqa_jax/ops/cells.py.
#pragma once

#include "call.h"
#include "schedule.h"

namespace rcqa {

// A cell's weights with their gates side by side, or the gradients of those.
struct Cell {
  Cell(bool is_lstm, Size input_size, Size size);
  // Takes the arrays of a cell, in the order of its pytree.
  static Cell read(Operands& inputs, bool is_lstm, Size input_size);
  void write(Operands& outputs) const;

  Size gates() const { return is_lstm ? 4 : 3; }
  // A visit keeps its gates and one more vector: the LSTM's earlier memory, or what the GRU's reset gate scaled.
  Size tape_width() const { return (gates() + 1) * size; }

  bool is_lstm;
  Size size;
  Matrix input, state, bias, state_bias;
};

// The input is given as the parts of a concatenation.
using Parts = std::vector<Input>;

class CellForward {
 public:
  CellForward(const Cell& cell, const std::vector<Size>& part_widths, const Schedule& schedule);

  // Starts the tape's gates from the inputs. It may cover many steps.
  void project(const Parts& x, Output tape) const;
  // The outputs that a step starts from.
  Input begin(Range step);
  void finish(Range step, Output tape, Output outputs);

 private:
  const Cell& cell_;
  const Schedule& schedule_;
  std::vector<Packed> input_;
  Packed state_;
  Matrix h_, memory_, from_state_;
};

class CellBackward {
 public:
  using Chunk = Schedule::Chunk;

  CellBackward(const Cell& cell, const Schedule& schedule, Input outputs, Input d_outputs);

  void begin(const Chunk& chunk);
  // Undoes a step, given its rows of the tape.
  void undo(const Chunk& chunk, Range step, Input tape);
  // Adds the chunk's share to the weights' gradients, given its inputs.
  void finish(const Chunk& chunk, const Parts& x);

  // For the chunk's visits: the outputs that they started from, and the gradient of the input's share of their gates.
  Input previous() const { return previous_; }
  Input d_gates() const { return d_gates_; }
  // The gradient of the outputs that the step just undone started from.
  Output d_previous(Range step) const { return d_h_.rows(schedule_.examples(step)); }

  Cell gradient;

 private:
  const Cell& cell_;
  const Schedule& schedule_;
  Input outputs_, d_outputs_;
  Packed state_transposed_, packed_gates_;
  // The last is for the GRU, whose reset gate scales the state's share of the candidate.
  Matrix d_h_, d_memory_, previous_, d_gates_, d_reset_gates_;
  Output d_state_gates_;
};

}  // namespace rcqa
