// A convolution over each word's characters, max-pooled. What a character adds at each place of a window is a table.
#include "kernels.h"

namespace rcqa {
namespace {

using Spellings = View<const std::int32_t>;

Spellings checked_spellings(Call& call, Size alphabet) {
  const Spellings spellings = call.inputs.next<std::int32_t>({kAny, kAny});
  const auto is_known = [=](std::int32_t letter) { return 0 <= letter && letter < alphabet; };
  require(alphabet > 0 && std::all_of(spellings[0], spellings[spellings.height], is_known),
          "a character is not in the alphabet");
  return spellings;
}

// The row of the table for one place of the window that is centred on `centre`.
struct Table {
  Size width, alphabet;

  Size row(Spellings spellings, Size word, Size centre, Size place) const {
    const Size position = centre + place - (width - 1) / 2;
    return place * alphabet + (0 <= position && position < spellings.width ? spellings[word][position] : 0);
  }
};

}  // namespace

// Gives each filter's largest response, and the centre of its window. A word without characters gives 0 and -1.
void pooled_convolution_forward(Call& call) {
  const Table table{call.inputs.peek(0), call.inputs.peek(1)};
  const Input responses = call.inputs.next({table.width, table.alphabet, kAny});
  const Spellings spellings = checked_spellings(call, table.alphabet);
  const Output largest = call.outputs.next({spellings.height, responses.width});
  const Output centres = call.outputs.next({spellings.height, responses.width});
  std::vector<const float*> terms(table.width);
  for (Size word = 0; word < spellings.height; ++word) {
    std::fill_n(largest[word], responses.width, 0.0f), std::fill_n(centres[word], responses.width, -1.0f);
    for (Size centre = 0; centre < spellings.width; ++centre) {
      if (!spellings[word][centre]) continue;
      for (Size place = 0; place < table.width; ++place)
        terms[place] = responses[table.row(spellings, word, centre, place)];
      for_lanes(responses.width, [&](Lanes at) {
        Vector response{};
        for (const float* term : terms) response += at(term);
        const Vector best = at(largest[word]), earlier = at(centres[word]);
        const Integers wins = (earlier < 0) | (response > best) | (response != response);
        at.set(largest[word], wins ? response : best);
        at.set(centres[word], wins ? broadcast(static_cast<float>(centre)) : earlier);
      });
    }
  }
}

// Takes the spellings, the centres and the result's gradient. Gives that of the responses.
void pooled_convolution_backward(Call& call) {
  const Table table{call.outputs.peek(0), call.outputs.peek(1)};
  const Output d_responses = call.outputs.next({table.width, table.alphabet, kAny});
  const Spellings spellings = checked_spellings(call, table.alphabet);
  const Input centres = call.inputs.next({spellings.height, d_responses.width});
  const Input d_largest = call.inputs.next({spellings.height, d_responses.width});
  clear(d_responses);
  for (Size word = 0; word < spellings.height; ++word) {
    for (Size filter = 0; filter < d_responses.width; ++filter) {
      const float centre = centres[word][filter];
      if (!(0 <= centre && centre < static_cast<float>(spellings.width))) continue;
      for (Size place = 0; place < table.width; ++place) {
        d_responses[table.row(spellings, word, static_cast<Size>(centre), place)][filter] += d_largest[word][filter];
      }
    }
  }
}

}  // namespace rcqa
