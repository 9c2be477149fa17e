# The fault plan is one program, so that the soak can mix every file's faults.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_compile_options(-O0)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(stress ${sources})
target_link_libraries(stress PRIVATE nnmux_test_fixture nnmux_client_objects GTest::gtest_main
                                     nlohmann_json::nlohmann_json)

# Programs and libraries that the tests start or load, each in a folder of its own.
nnmux_add_subdirectories()
