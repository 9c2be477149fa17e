nnmux_library(nnmux_exec DIRS . USES nnmux_base Threads::Threads)
