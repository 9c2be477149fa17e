add_executable(round_trip round_trip.cc)
target_link_libraries(round_trip PRIVATE nnmux_test_daemon nnmux_client)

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
