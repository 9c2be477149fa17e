nnmux_library(nnmux_graph DIRS . ops rewrite USES nnmux_base absl::flat_hash_map)
add_subdirectory(import)
