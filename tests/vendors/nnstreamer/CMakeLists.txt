# Sub-plugins and a custom filter. Like real ones, they need libnnstreamer-single.so by name only.
foreach(name affine cpp_class custom echo legacy onnx)
  set(target nnstreamer_test_${name})
  add_library(${target} MODULE ${name}.cc)
  target_link_libraries(${target} PRIVATE nnmux_simulation nnmux_nnstreamer_stand_in)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME nnstreamer_filter_${name} SKIP_BUILD_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/vendors/nnstreamer)
endforeach()
set_target_properties(nnstreamer_test_custom PROPERTIES OUTPUT_NAME negate)

add_executable(nnstreamer_test client_test.cc stand_in_test.cc)
target_link_libraries(nnstreamer_test
  PRIVATE nnmux_test_fixture nnmux_client nnmux_nnstreamer_stand_in GTest::gtest_main)
target_compile_definitions(nnstreamer_test
  PRIVATE NNMUX_FILTERS="$<TARGET_FILE_DIR:nnstreamer_filter_nnmux>")
add_dependencies(nnstreamer_test nnstreamer_filter_nnmux)
add_test(NAME nnstreamer_test COMMAND nnstreamer_test)

add_library(nnstreamer_2_4 SHARED version_2_4.cc
  "$<FILTER:$<TARGET_OBJECTS:nnmux_nnstreamer_stand_in>,EXCLUDE,/version[.]cc>")
target_link_libraries(nnstreamer_2_4 PRIVATE nnmux_nnstreamer_common ${CMAKE_DL_LIBS})
set(folder ${PROJECT_BINARY_DIR}/tests/vendors/nnstreamer-2.4)
set_target_properties(nnstreamer_2_4 PROPERTIES OUTPUT_NAME nnstreamer-single LIBRARY_OUTPUT_DIRECTORY ${folder})
add_dependencies(nnstreamer_test nnstreamer_2_4)
add_test(NAME nnstreamer_2_4_test COMMAND nnstreamer_test --gtest_filter=*.OnlyAHost*)
set_tests_properties(nnstreamer_2_4_test PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${folder})

target_sources(vm_dma_buf_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/vm/nnstreamer_filter.cc)
target_compile_definitions(vm_dma_buf_test PRIVATE NNMUX_NEGATE="$<TARGET_FILE:nnstreamer_test_custom>")
add_dependencies(vm_dma_buf_test nnstreamer_test_custom)
