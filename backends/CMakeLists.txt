nnmux_library(nnmux_backends DIRS . cpu cpu/rules USES nnmux_kernels nnmux_shm absl::flat_hash_map)
add_subdirectory(opencl)
add_subdirectory(worker)
add_subdirectory(onnxruntime)
