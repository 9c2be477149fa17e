nnmux_library(nnmux_kernels DIRS . dense frames math movement quantized recurrent simd spatial
              USES nnmux_graph nnmux_exec PkgConfig::highway)

# Kernels are compiled for SSE4, AVX2 and AVX-512, or for NEON, and chosen at run time. Highway's
# fallback for older processors has one lane and lacks operations that the kernels use; SVE has no
# arrays of vectors.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(nnmux_kernels PUBLIC -march=x86-64-v2)
  target_compile_definitions(nnmux_kernels PUBLIC HWY_DISABLE_PCLMUL_AES)
else()
  # This turns Highway's run-time choice off, and leaves plain NEON. Otherwise it would ask for the
  # AES extension, which the Raspberry Pi 3 and 4 lack.
  target_compile_definitions(nnmux_kernels PUBLIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
# Without errno, sqrt and the like are single instructions.
target_compile_options(nnmux_kernels PRIVATE -fno-math-errno)
# These hold plain loops, which the compiler vectorises only from -O3 on.
set_source_files_properties(math/cast.cc math/element_scalar.cc math/scan.cc movement/col2im.cc
                            movement/top_k.cc quantized/weights.cc
                            PROPERTIES COMPILE_OPTIONS -O3)
