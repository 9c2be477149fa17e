# Simulated vendor runtimes. None is installed, and only a test's own configuration picks one.
add_compile_options(-O0)
nnmux_sanitize_foreign_calls()

# What the simulated libraries link.
add_library(nnmux_simulation STATIC common/cpu_model.cc common/faults.cc common/journal.cc)
target_link_libraries(nnmux_simulation PUBLIC nnmux_backends nnmux_import)

# What their tests link.
add_library(nnmux_test_simulation STATIC common/simulation.cc)
target_compile_definitions(nnmux_test_simulation
                           PUBLIC NNMUX_SIMULATED="${PROJECT_BINARY_DIR}/tests/vendors")
target_link_libraries(nnmux_test_simulation PUBLIC nnmux_base GTest::gmock)

# nnmux_simulated_library(VENDOR LIBRARY SOURCES file... [USES target...])
# The target simulated_VENDOR, which is build/tests/vendors/VENDOR/libLIBRARY.so.
function(nnmux_simulated_library vendor library)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_library(simulated_${vendor} SHARED ${ARG_SOURCES})
  target_link_libraries(simulated_${vendor} PRIVATE nnmux_simulation ${ARG_USES})
  set_target_properties(simulated_${vendor} PROPERTIES OUTPUT_NAME ${library}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/vendors/${vendor})
endfunction()

nnmux_add_subdirectories()
