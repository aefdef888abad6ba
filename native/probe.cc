// A library that any CPU can load, to learn which of the others it may.
#include <string_view>

// Raise it, and INTERFACE in rcqa_jax/ops/libraries.py, when a kernel's operands or results change.
extern "C" __attribute__((visibility("default"))) int rcqa_interface() { return 1; }

extern "C" __attribute__((visibility("default"))) bool rcqa_cpu_supports([[maybe_unused]] const char* name) {
#if defined(__x86_64__)
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
  // AMD's cores run this instruction as often as a float32 one, so rounding pays. It has not been timed on Intel's.
  if (std::string_view(name) == "avx512bf16")
    return has_avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
  if (std::string_view(name) == "avx512") return has_avx512;
  if (std::string_view(name) == "avx2") return has_avx2;
#endif
  return true;
}
