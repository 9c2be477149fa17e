nnmux_sanitize_foreign_calls()

pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

nnmux_library(nnmux_ops DIRS . native rknn udo USES nnmux_opencl nnmux_vendor PkgConfig::toml)
target_include_directories(nnmux_ops PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
# The time goes in the plugins' own code.
target_compile_options(nnmux_ops PRIVATE -O1)

nnmux_module(ops SOURCES module/entry.cc USES nnmux_ops ${NNMUX_OPENCL_SANDBOX})

nnmux_add_subdirectories()
