cmake_minimum_required(VERSION 3.18)
project(rcqa_kernels LANGUAGES CXX)

option(RCQA_WERROR "Treat warnings as errors" OFF)
option(RCQA_SANITIZE "Build for AddressSanitizer, and emulate AVX-512's vectors as well" OFF)

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE JAXLIB OUTPUT_STRIP_TRAILING_WHITESPACE)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Fused multiply-adds, but no fast math: NaN must pass through, and the order of a sum must stay.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=fast -fno-math-errno)
if(RCQA_WERROR)
  add_compile_options(-Werror)
endif()
if(RCQA_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

function(add_installed_library name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "lib" SUFFIX ".so")
  install(TARGETS ${name} LIBRARY DESTINATION rcqa_jax/ops/lib)
endfunction()

add_installed_library(probe probe.cc)

add_library(handlers OBJECT handlers.cc call.cc)
target_include_directories(handlers SYSTEM PRIVATE "${JAXLIB}/include")

# One library for each instruction set, so that the linker cannot give one CPU an inline function built for another.
function(add_kernels name)
  add_installed_library(${name} products.cc cell.cc memory.cc
    attention.cc linear.cc pooled_convolution.cc recurrence.cc recursive_attention.cc)
  target_link_libraries(${name} PRIVATE handlers)
  target_compile_options(${name} PRIVATE ${ARGN})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx512 -mavx512f -mavx512dq -mavx2 -mfma)
  add_kernels(avx512bf16 -mavx512bf16 -mavx512bw -mavx512f -mavx512dq -mavx2 -mfma)
  add_kernels(avx2 -mavx2 -mfma)
  add_kernels(sse2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon)
else()
  message(FATAL_ERROR "There are no kernels for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
if(RCQA_SANITIZE)
  add_kernels(emulated512 -DRCQA_EMULATE_AVX512)
endif()
