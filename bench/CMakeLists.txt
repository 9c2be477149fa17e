add_executable(round_trip round_trip.cc)
target_link_libraries(round_trip PRIVATE nnmux_test_daemon nnmux_client)

set(NNMUX_PLUGIN_FOLDER ${CMAKE_CURRENT_BINARY_DIR})
nnmux_plugin(negate_plugin SOURCES negate_plugin.c)
target_compile_options(negate_plugin PRIVATE -O3)
add_executable(plugin_calls plugin_calls.cc)
target_link_libraries(plugin_calls PRIVATE nnmux_test_daemon nnmux_client)
target_compile_definitions(plugin_calls PRIVATE NNMUX_NEGATE_PLUGIN="$<TARGET_FILE:negate_plugin>")
add_dependencies(plugin_calls negate_plugin nnmux_module_ops)

add_executable(interfaces interfaces.cc)
target_link_libraries(interfaces PRIVATE nnmux_client)

add_executable(peak peak.cc)
target_link_libraries(peak PRIVATE nnmux_kernels)

# './run bench gpu' installs CLBlast, and then builds this.
find_library(clblast clblast)
if(clblast)
  add_executable(opencl_products EXCLUDE_FROM_ALL opencl_products.cc)
  target_link_libraries(opencl_products PRIVATE nnmux_opencl nnmux_import ${clblast})
endif()

add_library(triton_least MODULE EXCLUDE_FROM_ALL triton_backend.c)
set_target_properties(triton_least PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
