# It is called before a sanitizer's runtime has started, so it is built without one.
add_library(timer_as_fence MODULE timer_as_fence.c)
target_compile_options(timer_as_fence PRIVATE -fno-sanitize=all)
set_target_properties(timer_as_fence PROPERTIES LINK_OPTIONS "" C_VISIBILITY_PRESET default
                                                LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_dependencies(stress timer_as_fence)
set_source_files_properties(../fence_test.cc TARGET_DIRECTORY stress PROPERTIES
                            COMPILE_DEFINITIONS NNMUX_TIMER_AS_FENCE="$<TARGET_FILE:timer_as_fence>")
