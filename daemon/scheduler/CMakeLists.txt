nnmux_library(nnmux_scheduler DIRS . USES nnmux_exec absl::function_ref absl::inlined_vector)
