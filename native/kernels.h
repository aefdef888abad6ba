// Every kernel. Each file here has a namesake in rcqa_jax/ops, which defines what it computes and passes its operands.
#pragma once

#include "call.h"

#define RCQA_KERNELS(X) X(recurrence) X(attention) X(recursive_attention) X(pooled_convolution) X(linear)

namespace rcqa {

#define RCQA_DECLARE(name)         \
  void name##_forward(Call& call); \
  void name##_backward(Call& call);
RCQA_KERNELS(RCQA_DECLARE)
#undef RCQA_DECLARE

}  // namespace rcqa
