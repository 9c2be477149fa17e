pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET GLOBAL libseccomp)

nnmux_library(nnmux_worker_protocol DIRS . USES nnmux_graph nnmux_shm)
target_compile_options(nnmux_worker_protocol PRIVATE -O1)

file(GLOB sources CONFIGURE_DEPENDS program/*.cc)
add_executable(nnmux_worker ${sources})
target_compile_options(nnmux_worker PRIVATE -O1)
target_link_libraries(nnmux_worker PRIVATE nnmux_worker_protocol nnmux_backends PkgConfig::seccomp)
target_link_options(nnmux_worker PRIVATE LINKER:--export-dynamic-symbol=NnmuxErrand)
set_target_properties(nnmux_worker PROPERTIES OUTPUT_NAME nnmux-worker
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nnmux)
install(TARGETS nnmux_worker RUNTIME DESTINATION lib/nnmux)

nnmux_module(cpu-worker SOURCES cpu/cpu_module.cc USES nnmux_backends)
