// The order in which one direction of an RNN visits a batch. Padding is not in it, and so costs nothing.
#pragma once

#include "products.h"

namespace rcqa {

class Schedule {
 public:
  // Consecutive steps with at most kChunkRows visits in all.
  struct Chunk {
    Range visits;
    std::vector<Range> steps;

    // The rows of a step in scratch space that holds this chunk.
    Range within(Range step) const { return {step.first - visits.first, step.count}; }
  };

  Schedule(Mask mask, bool reverse) : batch(mask.height), offset_(reverse ? -1 : 1) {
    for (Size step = 0; step < mask.width; ++step) {
      const Size t = reverse ? mask.width - 1 - step : step;
      // A large batch takes its step in several parts.
      for (Size part = 0, parts = ceil_div(batch, kChunkRows); part < parts; ++part) {
        const Size first = size();
        for (Size example = share(batch, parts, part).first, end = share(batch, parts, part).end(); example < end;
             ++example) {
          const bool* real = mask[example] + t;
          if (!*real) continue;
          tokens_.push_back(example * mask.width + t);
          examples_.push_back(example);
          starts_.push_back(step == 0 || !real[-offset_]);
          ends_.push_back(step + 1 == mask.width || !real[offset_]);
        }
        if (size() > first) add_step({first, size() - first});
      }
    }
  }

  Size size() const { return std::ssize(tokens_); }
  // Each visit's row in a [batch * time] matrix, and its row in a [batch] one.
  Indices tokens(Range visits) const { return Indices(tokens_).subspan(visits.first, visits.count); }
  Indices examples(Range visits) const { return Indices(examples_).subspan(visits.first, visits.count); }
  // Whether padding, or the edge, comes just before or just after. No state crosses either.
  bool starts(Size visit) const { return starts_[visit]; }
  bool ends(Size visit) const { return ends_[visit]; }

  // The outputs that the visits started from.
  void gather_previous(Range visits, Input outputs, Output previous) const {
    for (Size i = 0; i < visits.count; ++i) {
      if (starts(visits.first + i)) {
        std::fill_n(previous[i], outputs.width, 0.0f);
      } else {
        std::copy_n(outputs[tokens_[visits.first + i] - offset_], outputs.width, previous[i]);
      }
    }
  }

  const Size batch;
  std::vector<Chunk> chunks;

 private:
  void add_step(Range step) {
    if (chunks.empty() || chunks.back().visits.count + step.count > kChunkRows) chunks.push_back({{step.first, 0}, {}});
    chunks.back().visits.count += step.count;
    chunks.back().steps.push_back(step);
  }

  const Size offset_;
  std::vector<Size> tokens_, examples_;
  std::vector<char> starts_, ends_;
};

// What a forward kernel computes for each visit: kept in an output for the backward kernel, or else soon overwritten.
class Tape {
 public:
  // `kept` has no rows if nothing is to be kept.
  Tape(Output kept, const Schedule& schedule) : kept_(kept), scratch_(kept.height ? 0 : kChunkRows, kept.width) {
    if (kept.height) clear(kept.rows(Range{schedule.size(), kept.height - schedule.size()}));
  }

  Output rows(const Schedule::Chunk& chunk) const {
    return kept_.height ? kept_.rows(chunk.visits) : scratch_.top(chunk.visits.count);
  }

 private:
  Output kept_;
  Matrix scratch_;
};

}  // namespace rcqa
