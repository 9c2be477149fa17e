# Unlike the examples, it is linked with a librknnrt.so, as Rockchip's build would have it. The
# loader is not told where that is.
nnmux_plugin(rknn_probe SOURCES probe.cc USES rknn_stand_in -l:libOpenCL.so.1)
target_include_directories(rknn_probe PRIVATE ${PROJECT_SOURCE_DIR}/examples/ops/rknn/include)
set_target_properties(rknn_probe PROPERTIES SKIP_BUILD_RPATH ON)
configure_file(probe.cl ${NNMUX_PLUGIN_FOLDER}/rknn_probe.cl COPYONLY)

target_compile_definitions(ops_rknn_test
                           PRIVATE NNMUX_SIMULATED_OPENCL="$<TARGET_FILE:simulated_opencl>")
target_link_libraries(ops_rknn_test PRIVATE nnmux_test_process)
add_dependencies(ops_rknn_test rknn_probe simulated_opencl)
