// A kernel's operands. It can reach one only by stating its type and shape, so a wrong call is an error.
#pragma once

#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "view.h"

namespace rcqa {

enum class Type { kFloat, kInteger, kBool, kOther };

struct Array {
  void* data;
  Type type;
  std::vector<Size> shape;
};

using Shape = std::initializer_list<Size>;
// In a shape, an axis that may have any size.
inline constexpr Size kAny = -1;

// Throws std::invalid_argument.
void require(bool condition, const char* message);

// Arrays that are taken in order, each as a matrix whose rows run along its last axis.
class Operands {
 public:
  Operands(const char* role, std::vector<Array> arrays) : role_(role), arrays_(std::move(arrays)) {}

  template <class T = float>
  View<T> next(Shape shape) {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, bool> || std::is_same_v<T, std::int32_t>);
    const Array& array = take(std::is_same_v<T, float>  ? Type::kFloat
                              : std::is_same_v<T, bool> ? Type::kBool
                                                        : Type::kInteger,
                              shape);
    Size height = 1;
    for (std::size_t axis = 0; axis + 1 < array.shape.size(); ++axis) height *= array.shape[axis];
    return {static_cast<T*>(array.data), height, array.shape.back(), array.shape.back()};
  }

  // The size of an axis of the next array, which stays the next.
  Size peek(std::size_t axis) const;
  bool any_left() const { return taken_ < arrays_.size(); }

 private:
  const Array& take(Type type, Shape shape);

  const char* role_;
  std::vector<Array> arrays_;
  std::size_t taken_ = 0;
};

struct Call {
  Operands inputs, outputs;
  std::map<std::string, Size> options;

  Size option(const std::string& name) const;
};

}  // namespace rcqa
