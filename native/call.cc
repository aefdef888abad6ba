#include "call.h"

#include <stdexcept>

namespace rcqa {
namespace {

std::string describe(Type type, std::span<const Size> shape) {
  constexpr const char* kNames[] = {"float32", "int32", "bool", "another type"};
  std::string text = kNames[static_cast<int>(type)];
  text += '[';
  for (const Size& size : shape) {
    if (&size != shape.data()) text += ',';
    text += size == kAny ? "any" : std::to_string(size);
  }
  return text + ']';
}

}  // namespace

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Size Operands::peek(std::size_t axis) const {
  require(any_left(), "too few arrays");
  require(axis < arrays_[taken_].shape.size(), "an array has too few axes");
  return arrays_[taken_].shape[axis];
}

const Array& Operands::take(Type type, Shape shape) {
  require(any_left(), "too few arrays");
  const Array& array = arrays_[taken_];
  const auto fits = [](Size wanted, Size given) { return wanted == kAny || wanted == given; };
  if (array.type != type || !std::equal(shape.begin(), shape.end(), array.shape.begin(), array.shape.end(), fits)) {
    throw std::invalid_argument(std::string(role_) + ' ' + std::to_string(taken_) + " must be " +
                                describe(type, shape) + ", not " + describe(array.type, array.shape));
  }
  ++taken_;
  return array;
}

Size Call::option(const std::string& name) const {
  const auto found = options.find(name);
  if (found == options.end()) throw std::invalid_argument("the option " + name + " is missing");
  return found->second;
}

}  // namespace rcqa
