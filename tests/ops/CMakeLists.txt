set(NNMUX_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/tests/ops)
nnmux_sanitize_foreign_calls()

add_library(nnmux_test_ops STATIC fixture.cc)
target_compile_options(nnmux_test_ops PRIVATE -O0)
target_compile_definitions(nnmux_test_ops PUBLIC
  NNMUX_EXAMPLE_PLUGINS="${PROJECT_BINARY_DIR}/examples/ops"
  NNMUX_TEST_PLUGINS="${NNMUX_PLUGIN_FOLDER}")
target_link_libraries(nnmux_test_ops PUBLIC nnmux_ops nnmux_test_support GTest::gmock)
nnmux_tests(ops USES nnmux_test_ops)

add_compile_options(-O0)
nnmux_add_subdirectories()
