nnmux_sanitize_unoptimised()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(libcrypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(libssl REQUIRED IMPORTED_TARGET libssl)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)
find_library(GRPC_REFLECTION grpc++_reflection REQUIRED)

add_library(nnmux_log STATIC log.cc)
target_link_libraries(nnmux_log PUBLIC nnmux_base)
add_subdirectory(scheduler)
nnmux_library(nnmux_config DIRS config USES nnmux_shm)
target_link_libraries(nnmux_config PRIVATE PkgConfig::toml)
target_compile_options(nnmux_config PRIVATE -O0)
nnmux_library(nnmux_core DIRS core devices models monitor ops workers USES
  nnmux_log nnmux_config nnmux_scheduler nnmux_backends nnmux_import nnmux_allocators nlohmann_json::nlohmann_json PkgConfig::libcrypto)
target_link_libraries(nnmux_core PRIVATE nnmux_worker_protocol PkgConfig::prometheus PkgConfig::httplib)
target_compile_definitions(nnmux_core PRIVATE NNMUX_VERSION="${PROJECT_VERSION}")
nnmux_library(nnmux_local_door DIRS local USES nnmux_core PkgConfig::libuv)
nnmux_library(nnmux_service DIRS service USES nnmux_local_door PkgConfig::systemd)
nnmux_library(nnmux_remote DIRS remote USES nnmux_local_door PkgConfig::libssl)
target_compile_options(nnmux_remote PRIVATE -O1)
nnmux_library(nnmux_grpc_door DIRS grpc USES nnmux_remote nnmux_proto nnmux_health_proto)
target_compile_options(nnmux_grpc_door PRIVATE -O1)

add_executable(nnmuxd main.cc process.cc reloader.cc server.cc services.cc)
target_compile_definitions(nnmuxd PRIVATE NNMUX_VERSION="${PROJECT_VERSION}")
# Reflection registers itself when it is loaded, so nothing refers to it.
target_link_libraries(nnmuxd PRIVATE nnmux_service nnmux_grpc_door CLI11::CLI11
  "-Wl,--push-state,--no-as-needed,${GRPC_REFLECTION},--pop-state")
# Optimising CLI11 and the JSON library triples the time to compile them and saves nothing.
set_source_files_properties(main.cc monitor/reports.cc PROPERTIES COMPILE_OPTIONS -O0)
set_source_files_properties(monitor/metrics.cc monitor/metrics_server.cc monitor/status_report.cc
  monitor/timeline.cc monitor/trace_file.cc PROPERTIES COMPILE_OPTIONS -O1)
file(GLOB registry CONFIGURE_DEPENDS ops/*.cc)
set_source_files_properties(${registry} grpc/op_calls.cc PROPERTIES COMPILE_OPTIONS -O0)
get_property(modules GLOBAL PROPERTY NNMUX_MODULES)
add_dependencies(nnmuxd nnmux_worker ${modules})
