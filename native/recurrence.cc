// A whole RNN layer, in one or both directions.
#include "cell.h"
#include "kernels.h"

namespace rcqa {
namespace {

// The inputs that both kernels start with.
struct Layer {
  explicit Layer(Call& call) : mask(call.inputs.next<bool>({kAny, kAny})), batch(mask.height), time(mask.width) {
    require(call.option("parts") > 0 && call.option("directions") > 0, "a layer needs an input and a cell");
    Size input_size = 0;
    for (Size part = 0; part < call.option("parts"); ++part) {
      x.push_back(call.inputs.next({batch, time, kAny}));
      widths.push_back(x.back().width);
      input_size += widths.back();
    }
    for (Size direction = 0; direction < call.option("directions"); ++direction) {
      cells.push_back(Cell::read(call.inputs, call.option("lstm"), input_size));
      columns.push_back({width, cells.back().size});
      width += cells.back().size;
    }
  }

  Parts inputs_at(Indices tokens) const {
    Parts parts;
    for (const Input& part : x) parts.push_back(part.rows(tokens));
    return parts;
  }

  Mask mask;
  Size batch, time, width = 0;
  Parts x;
  std::vector<Size> widths;
  std::vector<Cell> cells;
  std::vector<Range> columns;  // of each direction in the output
};

}  // namespace

// Gives the outputs, and a tape for each direction.
void recurrence_forward(Call& call) {
  const Layer layer(call);
  const Output outputs = call.outputs.next({layer.batch, layer.time, layer.width});
  clear_padding(outputs, layer.mask);
  for (std::size_t direction = 0; direction < layer.cells.size(); ++direction) {
    const Cell& cell = layer.cells[direction];
    const Schedule schedule(layer.mask, direction > 0);
    const Tape tape(call.outputs.next({call.option("keep") ? outputs.height : 0, cell.tape_width()}), schedule);
    CellForward pass(cell, layer.widths, schedule);
    for (const auto& chunk : schedule.chunks) {
      pass.project(layer.inputs_at(schedule.tokens(chunk.visits)), tape.rows(chunk));
      for (const Range step : chunk.steps) {
        pass.begin(step);
        pass.finish(step, tape.rows(chunk).rows(chunk.within(step)), outputs.columns(layer.columns[direction]));
      }
    }
  }
}

// Also takes the outputs, their gradient and the tapes. Gives the gradient of each part, then of each cell.
// A part's gradient is not computed if its array has no columns.
void recurrence_backward(Call& call) {
  const Layer layer(call);
  const Input outputs = call.inputs.next({layer.batch, layer.time, layer.width});
  const Input d_outputs = call.inputs.next({layer.batch, layer.time, layer.width});
  std::vector<Output> d_x;
  for (const Size width : layer.widths) {
    d_x.push_back(call.outputs.next({layer.batch, layer.time, call.outputs.peek(2) ? width : 0}));
    clear_padding(d_x.back(), layer.mask);
  }
  for (std::size_t direction = 0; direction < layer.cells.size(); ++direction) {
    const Cell& cell = layer.cells[direction];
    const Input tape = call.inputs.next({outputs.height, cell.tape_width()});
    const Schedule schedule(layer.mask, direction > 0);
    std::vector<Packed> to_part;
    for (Size part = 0, first = 0; part < std::ssize(d_x); first += layer.widths[part++]) {
      to_part.push_back(Packed::transposed(cell.input.rows(Range{first, d_x[part].width})));
    }
    const Range columns = layer.columns[direction];
    CellBackward pass(cell, schedule, outputs.columns(columns), d_outputs.columns(columns));
    for (auto chunk = schedule.chunks.rbegin(); chunk != schedule.chunks.rend(); ++chunk) {
      pass.begin(*chunk);
      for (auto step = chunk->steps.rbegin(); step != chunk->steps.rend(); ++step)
        pass.undo(*chunk, *step, tape.rows(*step));
      const Indices tokens = schedule.tokens(chunk->visits);
      const Input d_gates = pass.d_gates().rows(chunk->within(chunk->visits));
      for (std::size_t part = 0; part < d_x.size(); ++part) {
        if (direction == 0) {
          multiply(d_gates, to_part[part], d_x[part].rows(tokens));
        } else {
          add_product(d_gates, to_part[part], d_x[part].rows(tokens));
        }
      }
      pass.finish(*chunk, layer.inputs_at(tokens));
    }
    pass.gradient.write(call.outputs);
  }
}

}  // namespace rcqa
