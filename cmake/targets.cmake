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

# nnmux_module(NAME SOURCES file... [USES target...] [TEST_ONLY] [LOADS_FROM_SCRATCH]
#              [NEEDS pattern...] [PATHS pattern...] [DEVICES pattern...]
#              [LIBRARY_PATH folder...] [ENVIRONMENT NAME=value...] [HINT text])
# The backend NAME (backends/module.h), as the target nnmux_module_NAME. The daemon looks for
# NAME.so in ../lib/nnmux from its own folder, beside NAME.toml, which holds the rest:
#   NEEDS    the backend is absent, and HINT says what to do, unless one of these exists
#   PATHS    what the sandbox lets it read, beyond the system's libraries
#   DEVICES  what the sandbox lets it read and write
#   LIBRARY_PATH  where the build found its libraries, which an installed copy does not rely on
#   LOADS_FROM_SCRATCH  its scratch folder ends LD_LIBRARY_PATH, for libraries that it copies there
# A TEST_ONLY module goes to tests/modules instead, and is never installed.
function(nnmux_module name)
  cmake_parse_arguments(ARG "TEST_ONLY;LOADS_FROM_SCRATCH" "HINT"
                        "SOURCES;USES;NEEDS;PATHS;DEVICES;LIBRARY_PATH;ENVIRONMENT" ${ARGN})
  set(target nnmux_module_${name})
  set(folder ${PROJECT_BINARY_DIR}/lib/nnmux)
  if(ARG_TEST_ONLY)
    set(folder ${PROJECT_BINARY_DIR}/tests/modules)
  endif()
  add_library(${target} MODULE ${ARG_SOURCES})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE ${ARG_USES} nnmux_backends)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                                             LIBRARY_OUTPUT_DIRECTORY ${folder})

  set(manifest "hint = '''${ARG_HINT}'''\n")
  if(ARG_LOADS_FROM_SCRATCH)
    string(APPEND manifest "loads_from_scratch = true\n")
  endif()
  foreach(list NEEDS PATHS DEVICES ENVIRONMENT LIBRARY_PATH)
    set(installed_manifest "${manifest}")  # Ends up as all but the last.
    list(TRANSFORM ARG_${list} REPLACE "(.+)" "'\\1'")
    list(JOIN ARG_${list} ", " items)
    string(TOLOWER ${list} key)
    string(APPEND manifest "${key} = [${items}]\n")
  endforeach()
  file(GENERATE OUTPUT ${folder}/${name}.toml CONTENT "${manifest}")
  if(NOT ARG_TEST_ONLY)
    file(GENERATE OUTPUT ${name}.toml CONTENT "${installed_manifest}")
    set_property(GLOBAL APPEND PROPERTY NNMUX_MODULES ${target})
    install(TARGETS ${target} LIBRARY DESTINATION lib/nnmux)
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.toml DESTINATION lib/nnmux)
  endif()
endfunction()

# nnmux_plugin(NAME SOURCES file... [USES target...])
# A library of operators, libNAME.so, in the folder NNMUX_PLUGIN_FOLDER. It exports all its symbols,
# as it would if a user built it with no options.
function(nnmux_plugin name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(${name} MODULE ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/client/include)
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${NNMUX_PLUGIN_FOLDER}
                                           CXX_VISIBILITY_PRESET default)
endfunction()

# Adds each folder in this one that has a CMakeLists.txt.
macro(nnmux_add_subdirectories)
  file(GLOB nnmux_lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(nnmux_list ${nnmux_lists})
    cmake_path(GET nnmux_list PARENT_PATH nnmux_folder)
    add_subdirectory(${nnmux_folder})
  endforeach()
endmacro()
