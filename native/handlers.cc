// The library's exports: an XLA FFI handler for each kernel.
#include <stdexcept>

#include "kernels.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace rcqa {
namespace {

Array as_array(const ffi::AnyBuffer& buffer) {
  const ffi::DataType given = buffer.element_type();
  const Type type = given == ffi::F32    ? Type::kFloat
                    : given == ffi::S32  ? Type::kInteger
                    : given == ffi::PRED ? Type::kBool
                                         : Type::kOther;
  return {buffer.untyped_data(), type, {buffer.dimensions().begin(), buffer.dimensions().end()}};
}

template <class T>
T checked(ffi::ErrorOr<T> result) {
  require(result.has_value(), "an operand is not an array, or an option is not an int64");
  return *result;
}

template <void (*kKernel)(Call&)>
ffi::Error run(ffi::RemainingArgs arguments, ffi::RemainingRets results, ffi::Dictionary attributes) try {
  std::vector<Array> inputs, outputs;
  for (std::size_t i = 0; i < arguments.size(); ++i)
    inputs.push_back(as_array(checked(arguments.get<ffi::AnyBuffer>(i))));
  for (std::size_t i = 0; i < results.size(); ++i)
    outputs.push_back(as_array(*checked(results.get<ffi::AnyBuffer>(i))));
  Call call{{"input", std::move(inputs)}, {"output", std::move(outputs)}, {}};
  for (const std::string_view name : attributes) call.options.emplace(name, checked(attributes.get<Size>(name)));
  kKernel(call);
  require(!call.inputs.any_left() && !call.outputs.any_left(), "too many arrays");
  return ffi::Error::Success();
} catch (const std::invalid_argument& error) {
  return ffi::Error::InvalidArgument(error.what());
} catch (const std::exception& error) {
  return {ffi::ErrorCode::kResourceExhausted, error.what()};
}

}  // namespace
}  // namespace rcqa

#define RCQA_EXPORT(name)                                                                           \
  extern "C" __attribute__((visibility("default"))) XLA_FFI_Error* rcqa_##name(XLA_FFI_CallFrame*); \
  XLA_FFI_DEFINE_HANDLER_SYMBOL(rcqa_##name, rcqa::run<rcqa::name>,                                 \
                                ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attrs());
#define RCQA_EXPORT_BOTH(name) RCQA_EXPORT(name##_forward) RCQA_EXPORT(name##_backward)
RCQA_KERNELS(RCQA_EXPORT_BOTH)
