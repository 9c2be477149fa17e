# nnmux_library(NAME DIRS dir... [USES target...])
# A static library of every .cc file in DIRS. An #include of a project folder that none of USES
# provides fails to link, which is what keeps the layers in order.
function(nnmux_library name)
  cmake_parse_arguments(ARG "" "" "DIRS;USES" ${ARGN})
  list(TRANSFORM ARG_DIRS APPEND "/*.cc")
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_DIRS})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()

# nnmux_tests(FOLDER USES target...)
# One program, FOLDER_NAME_test, for each tests/FOLDER/NAME_test.cc.
function(nnmux_tests folder)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cc)
  foreach(source ${sources})
    get_filename_component(stem ${source} NAME_WE)
    set(name ${folder}_${stem})
    add_executable(${name} ${source})
    # Tests compile three times as fast without optimisation; the code under test keeps its own.
    target_compile_options(${name} PRIVATE -O0)
    target_link_libraries(${name} PRIVATE ${ARG_USES} GTest::gtest_main)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES TIMEOUT 600)
  endforeach()
endfunction()
