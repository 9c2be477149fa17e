# The whole simulator exports the functions of SDK 2.5. libSNPE.so adds those of later versions.
nnmux_simulated_library(snpe SNPE-2.5 SOURCES builder.cc containers.cc network.cc objects.cc)
add_library(simulated_snpe_newest SHARED newest.cc)
target_link_libraries(simulated_snpe_newest PRIVATE -Wl,--no-as-needed simulated_snpe)
target_include_directories(simulated_snpe_newest PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(simulated_snpe_newest PROPERTIES OUTPUT_NAME SNPE
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

nnmux_tests(snpe USES nnmux_snpe nnmux_test_simulation nnmux_test_support)
add_dependencies(snpe_mapping_test simulated_snpe_newest)

target_link_libraries(vm_snpe_test PRIVATE nnmux_test_simulation)
add_dependencies(vm_snpe_test simulated_snpe_newest nnmux_module_snpe nnmux_worker)
