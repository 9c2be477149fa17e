set(NNMUX_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/tests)
nnmux_plugin(unruly SOURCES unruly.cc USES ${CMAKE_DL_LIBS})

add_dependencies(stress unruly nnmux_module_faulty)
set_source_files_properties(../plugin_shelf.cc TARGET_DIRECTORY stress PROPERTIES
                            COMPILE_DEFINITIONS NNMUX_UNRULY="$<TARGET_FILE:unruly>")
set_source_files_properties(../cache_test.cc TARGET_DIRECTORY stress PROPERTIES COMPILE_DEFINITIONS
                            NNMUX_TEST_MODULES="${PROJECT_BINARY_DIR}/tests/modules")
