find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(stb REQUIRED IMPORTED_TARGET GLOBAL stb)
pkg_check_modules(ncurses REQUIRED IMPORTED_TARGET ncursesw)

# Turns the user's files into tensors and back; it needs no daemon.
nnmux_library(nnmux_cli_data DIRS data USES nnmux_base PkgConfig::stb)
target_include_directories(nnmux_cli_data PUBLIC ../include)

file(GLOB sources CONFIGURE_DEPENDS *.cc doctor/*.cc)
add_executable(nnmux_cli ${sources})
set_target_properties(nnmux_cli PROPERTIES OUTPUT_NAME nnmux)
include(op_template.cmake)
target_link_libraries(nnmux_cli PRIVATE
  nnmux_cli_data nnmux_client nnmux_shm absl::str_format CLI11::CLI11 nlohmann_json::nlohmann_json
  PkgConfig::ncurses)
# Optimising CLI11 triples the time to compile it and saves nothing that a user could notice.
set_source_files_properties(main.cc model.cc monitor.cc op.cc top.cc top_layout.cc
  doctor/daemon_checks.cc doctor/doctor.cc doctor/plugin_checks.cc doctor/selftest.cc
  PROPERTIES COMPILE_OPTIONS -O0)
