nnmux_guide_fuzzers(nnmux_base nnmux_graph nnmux_kernels nnmux_backends nnmux_core)
nnmux_guide_fuzzers(COMPARISONS nnmux_shm nnmux_config nnmux_import nnmux_worker_protocol nnmux_local_door
                    nnmux_oip_door nnmux_cli_data)

# nnmux_fuzzer(NAME USES target...)
# From NAME_fuzzer.cc, the test replay_NAME, and in the sanitizer build the fuzzer fuzz_NAME.
function(nnmux_fuzzer name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  add_library(${name}_fuzzer OBJECT ${name}_fuzzer.cc)
  target_link_libraries(${name}_fuzzer PUBLIC ${ARG_USES})
  add_executable(replay_${name})
  target_link_libraries(replay_${name} PRIVATE ${name}_fuzzer replay_main)
  add_test(NAME replay_${name} COMMAND replay_${name})
  set_tests_properties(replay_${name} PROPERTIES TIMEOUT 600)
  if(NNMUX_FUZZ)
    add_executable(fuzz_${name})
    # -fsanitize=fuzzer would put libstdc++ ahead of the shared ASan runtime, which must come first.
    target_link_libraries(fuzz_${name} PRIVATE ${name}_fuzzer libfuzzer_main
                          ${runtime}/libclang_rt.fuzzer-${CMAKE_SYSTEM_PROCESSOR}.a)
    add_dependencies(fuzzers fuzz_${name})
  endif()
endfunction()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_compile_options(-O0)
include_directories(${PROJECT_SOURCE_DIR})
add_custom_target(fuzzers)
add_library(libfuzzer_main OBJECT libfuzzer_main.cc)
add_library(replay_main OBJECT replay_main.cc)
target_link_libraries(replay_main PUBLIC GTest::gtest_main)

# Models, from import to a run.
add_subdirectory(models)
nnmux_fuzzer(onnx USES nnmux_fuzz_models)
nnmux_fuzzer(tflite USES nnmux_fuzz_models)

# What a client or a worker sends.
add_library(fuzz_local_door STATIC local_door.cc)
target_link_libraries(fuzz_local_door PUBLIC nnmux_local_door nnmux_test_models)
add_library(pretend_worker STATIC pretend_worker.cc)
target_link_libraries(pretend_worker PUBLIC nnmux_core nnmux_worker_protocol)
target_link_options(pretend_worker INTERFACE
  LINKER:--wrap=posix_spawn,--wrap=posix_spawn_file_actions_adddup2,--wrap=kill
  LINKER:--wrap=sched_setscheduler)

nnmux_fuzzer(ring USES fuzz_local_door)
nnmux_fuzzer(channel USES fuzz_local_door)
nnmux_fuzzer(worker_reply USES pretend_worker nnmux_test_process nnmux_test_support)
nnmux_fuzzer(rest USES nnmux_oip_door nnmux_test_process nnmux_test_models)
target_link_options(rest_fuzzer INTERFACE LINKER:--wrap=poll)

# What a user writes.
nnmux_fuzzer(npy USES nnmux_cli_data)
nnmux_fuzzer(settings USES nnmux_config nnmux_graph)
