add_executable(round_trip round_trip.cc)
target_link_libraries(round_trip PRIVATE nnmux_test_daemon nnmux_client)

add_executable(peak peak.cc)
target_link_libraries(peak PRIVATE nnmux_kernels)
