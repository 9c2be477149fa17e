nnmux_library(nnmux_shm DIRS . USES nnmux_base)
