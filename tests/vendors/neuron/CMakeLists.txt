nnmux_simulated_library(neuron neuron_adapter
  SOURCES adapter/compiling.cc adapter/executing.cc adapter/model.cc adapter/operations.cc
          adapter/board.cc adapter/products.cc adapter/step.cc
  USES nnmux_allocators)
# Real models run through these loops.
set_source_files_properties(adapter/products.cc adapter/step.cc PROPERTIES COMPILE_OPTIONS -O2)

add_executable(vendors_neuron_test driver_test.cc opened.cc operators_test.cc)
target_compile_definitions(vendors_neuron_test
                           PRIVATE NNMUX_SIMULATED_NEURON="$<TARGET_FILE:simulated_neuron>")
target_link_libraries(vendors_neuron_test
  PRIVATE nnmux_neuron nnmux_test_simulation nnmux_test_support GTest::gtest_main)
add_dependencies(vendors_neuron_test simulated_neuron)
add_test(NAME vendors_neuron_test COMMAND vendors_neuron_test)
set_tests_properties(vendors_neuron_test PROPERTIES TIMEOUT 600)

target_link_libraries(vm_neuron_test PRIVATE nnmux_test_simulation)
add_dependencies(vm_neuron_test simulated_neuron nnmux_module_neuron nnmux_worker)
