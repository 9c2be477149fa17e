nnmux_library(nnmux_shm DIRS . USES nnmux_base)

# Apart, so that libnnmux does not need libdrm.
pkg_check_modules(libdrm REQUIRED IMPORTED_TARGET libdrm)
nnmux_library(nnmux_allocators DIRS allocators USES nnmux_shm PkgConfig::libdrm)
