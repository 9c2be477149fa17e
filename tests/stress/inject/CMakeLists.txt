# It is called before a sanitizer's runtime has started, so it is built without one.
add_library(inject MODULE inject.cc)
target_include_directories(inject PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(inject PRIVATE -fno-sanitize=all)
set_target_properties(inject PROPERTIES LINK_OPTIONS "" CXX_VISIBILITY_PRESET default
                                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_dependencies(stress inject)
set_source_files_properties(../injector.cc TARGET_DIRECTORY stress PROPERTIES
                            COMPILE_DEFINITIONS NNMUX_INJECT="$<TARGET_FILE:inject>")
