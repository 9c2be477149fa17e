nnmux_library(nnmux_base DIRS . USES absl::status absl::statusor absl::strings)
