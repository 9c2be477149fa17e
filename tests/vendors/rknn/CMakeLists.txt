nnmux_simulated_library(rknn rknnrt SOURCES context.cc elements.cc exports.cc model.cc)

add_library(rknn_halve_op MODULE halve_op.c)
target_include_directories(rknn_halve_op PRIVATE ${PROJECT_SOURCE_DIR}/examples/ops/rknn/include)
set_target_properties(rknn_halve_op PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

target_link_libraries(vm_rknn_test PRIVATE nnmux_test_simulation)
add_dependencies(vm_rknn_test simulated_rknn nnmux_module_rknn nnmux_worker)
