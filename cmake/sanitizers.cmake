# Builds with sanitizers. One by Clang with AddressSanitizer is also the fuzzers' build, so the
# product is compiled once for both.

set(NNMUX_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
if(NNMUX_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG")
  add_compile_options(-fsanitize=${NNMUX_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${NNMUX_SANITIZE})
endif()

# It ignores fences. Ours only keep a wake-up from being lost, and publish no data.
if(NNMUX_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  add_compile_options(-Wno-tsan)
endif()

if(NNMUX_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set(NNMUX_FUZZ ON)
  # As with GCC: this macro, and one runtime that programs, modules and plugins share.
  add_compile_definitions(__SANITIZE_ADDRESS__)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir OUTPUT_VARIABLE runtime
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_link_options(-shared-libasan LINKER:-rpath,${runtime})
  # Highway's float16_t is then __fp16, whose conversions libgcc lacks.
  add_link_options(--rtlib=compiler-rt --unwindlib=libgcc)
endif()

# nnmux_guide_fuzzers([COMPARISONS] target...)
# Has the targets tell libFuzzer which of their branches ran, and what they compared, which is worth
# its cost only in parsers.
function(nnmux_guide_fuzzers)
  cmake_parse_arguments(ARG "COMPARISONS" "" "" ${ARGN})
  if(NNMUX_FUZZ)
    foreach(target ${ARG_UNPARSED_ARGUMENTS})
      target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table
                             $<$<BOOL:${ARG_COMPARISONS}>:-fsanitize-coverage=trace-cmp>)
    endforeach()
  endif()
endfunction()

# For folders with no hot loops, where a sanitizer build would spend far longer optimising than
# running.
macro(nnmux_sanitize_unoptimised)
  if(NNMUX_SANITIZE)
    add_compile_options(-O0)
  endif()
endmacro()

# For folders on either side of a vendor's C ABI. Each side declares the types under its own names,
# which Clang's check of calls through pointers takes for different types.
macro(nnmux_sanitize_foreign_calls)
  if(NNMUX_SANITIZE MATCHES undefined AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    add_compile_options(-fno-sanitize=function)
  endif()
endmacro()
