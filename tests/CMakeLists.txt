find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# nnmux_test_library(NAME file...)
# Code that tests share. Like them, it is not optimised.
function(nnmux_test_library name)
  add_library(${name} STATIC ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
endfunction()

# reference/ holds plain scalar versions of the operators, which share no code with the kernels.
nnmux_library(nnmux_test_support DIRS support reference USES nnmux_backends GTest::gtest)

# support/onnx_text.cc writes models from text, for which it needs the schema's descriptors.
find_package(Protobuf REQUIRED)
set(onnx_descriptors ${CMAKE_CURRENT_BINARY_DIR}/onnx.descriptors)
add_custom_command(
  OUTPUT ${onnx_descriptors}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} -o ${onnx_descriptors} graph/import/onnx.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/graph/import/onnx.proto)
target_sources(nnmux_test_support PRIVATE ${onnx_descriptors})
target_link_libraries(nnmux_test_support PRIVATE protobuf::libprotobuf)
set_source_files_properties(support/onnx_text.cc PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS NNMUX_ONNX_DESCRIPTORS="${onnx_descriptors}")

add_executable(model_tool model_tool.cc)
target_compile_options(model_tool PRIVATE -O0)
target_link_libraries(model_tool PRIVATE nnmux_test_support nnmux_import)

nnmux_tests(import USES nnmux_test_support nnmux_import)
target_compile_definitions(import_documentation_test
                           PRIVATE NNMUX_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")

nnmux_tests(base USES nnmux_base)

nnmux_tests(exec USES nnmux_exec)

nnmux_tests(scheduler USES nnmux_scheduler)

nnmux_tests(service USES nnmux_service)

nnmux_tests(graph USES nnmux_test_support)

nnmux_tests(kernels USES nnmux_test_support)
file(GLOB kernel_tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernels CONFIGURE_DEPENDS kernels/*_test.cc)
list(TRANSFORM kernel_tests REPLACE "(.*)[.]cc" "kernels_\\1")
add_custom_target(kernel_tests DEPENDS ${kernel_tests})

nnmux_test_library(nnmux_test_allocations allocations/count.cc)
target_link_libraries(nnmux_test_allocations PUBLIC nnmux_base)

nnmux_tests(backends USES nnmux_test_support GTest::gmock)
target_link_libraries(backends_cpu_backend_test PRIVATE nnmux_test_allocations)

nnmux_tests(cli USES nnmux_cli_data GTest::gmock)

nnmux_test_library(nnmux_test_process daemon/process.cc)
target_link_libraries(nnmux_test_process PUBLIC nnmux_base)

nnmux_tests(config USES nnmux_config nnmux_test_process GTest::gmock)
target_compile_definitions(config_file_test PRIVATE NNMUX_SOURCE="${PROJECT_SOURCE_DIR}")

nnmux_tests(shm USES nnmux_allocators nnmux_test_process GTest::gmock)
target_link_options(shm_ring_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)

# What a build with NNMUX_SANITIZE=thread runs.
file(GLOB thread_tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS
     exec/*_test.cc scheduler/*_test.cc shm/*_test.cc)
list(TRANSFORM thread_tests REPLACE "(.*)/(.*)[.]cc" "\\1_\\2")
add_custom_target(thread_tests DEPENDS ${thread_tests})

add_library(nnmux_test_models STATIC daemon/test_models.cc)
target_compile_options(nnmux_test_models PRIVATE -O0)
target_link_libraries(nnmux_test_models PUBLIC nnmux_test_support)

# Tests and benchmarks that start a real nnmuxd.
nnmux_test_library(nnmux_test_daemon daemon/test_daemon.cc)
target_compile_definitions(nnmux_test_daemon PRIVATE NNMUX_DAEMON="$<TARGET_FILE:nnmuxd>")
target_link_libraries(nnmux_test_daemon PUBLIC nnmux_test_process nnmux_test_models)
add_dependencies(nnmux_test_daemon nnmuxd)

# A client in a process of its own. It also shows that nnmux.h is strict C.
add_executable(c_client daemon/c_client.c)
target_compile_options(c_client PRIVATE -std=c99 -pedantic-errors)
target_link_libraries(c_client PRIVATE nnmux_client)

# For tests/vm/test_service.py, where it uses the installed library.
add_executable(steady_client vm/steady_client.c)
target_link_libraries(steady_client PRIVATE nnmux_client)

# For tests/deploy.
add_executable(prompted_client deploy/prompted_client.c)
target_link_libraries(prompted_client PRIVATE nnmux_client)

find_package(nlohmann_json REQUIRED)
nnmux_test_library(nnmux_test_fixture daemon/configured.cc daemon/fixture.cc)
target_compile_definitions(nnmux_test_fixture PUBLIC
  NNMUX_C_CLIENT="$<TARGET_FILE:c_client>" NNMUX_LIBRARY="$<TARGET_FILE:nnmux_client>"
  NNMUX_SHARED_MODELS="${PROJECT_SOURCE_DIR}/../shared/models")
target_include_directories(nnmux_test_fixture PUBLIC ${PROJECT_SOURCE_DIR}/client/include)
target_link_libraries(nnmux_test_fixture
  PUBLIC nnmux_test_daemon GTest::gmock PRIVATE nlohmann_json::nlohmann_json)
add_dependencies(nnmux_test_fixture c_client)

nnmux_tests(client USES nnmux_test_fixture nnmux_client)

nnmux_test_library(nnmux_test_model_folder models/folder_fixture.cc)
target_link_libraries(nnmux_test_model_folder PUBLIC nnmux_test_fixture nlohmann_json::nlohmann_json)
nnmux_tests(models USES nnmux_test_model_folder nnmux_client)

# These also speak the protocols themselves, and a process may register nnmux.v1 only once.
nnmux_tests(daemon USES nnmux_test_fixture nnmux_client_objects nnmux_core nnmux_health_proto)
target_link_libraries(daemon_steady_run_test PRIVATE nnmux_test_allocations)

# A simulated driver, which adds to PoCL what only GPUs have.
add_library(simulated_opencl MODULE opencl/simulated_driver.cc)
target_compile_options(simulated_opencl PRIVATE -O0)
target_include_directories(simulated_opencl PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(simulated_opencl PRIVATE -Wl,--no-as-needed -l:libOpenCL.so.1 ${CMAKE_DL_LIBS})
set_target_properties(simulated_opencl PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

nnmux_test_library(nnmux_test_opencl opencl/opened.cc)
target_compile_definitions(nnmux_test_opencl PUBLIC
  NNMUX_SIMULATED_OPENCL="$<TARGET_FILE:simulated_opencl>"
  NNMUX_SHARED_MODELS="${PROJECT_SOURCE_DIR}/../shared/models")
target_link_libraries(nnmux_test_opencl PUBLIC nnmux_opencl nnmux_test_support GTest::gmock)
add_dependencies(nnmux_test_opencl simulated_opencl)
nnmux_tests(opencl USES nnmux_test_opencl nnmux_import)

# These skip themselves outside the virtual machine.
nnmux_tests(vm USES nnmux_test_fixture nnmux_client nnmux_core)
target_compile_definitions(vm_dma_buf_test PRIVATE NNMUX_SOURCE="${PROJECT_SOURCE_DIR}")

nnmux_module(faulty TEST_ONLY SOURCES workers/faulty_module.cc)
nnmux_test_library(nnmux_test_workers workers/fixture.cc)
target_compile_options(nnmux_module_faulty PRIVATE -O0)
target_compile_definitions(nnmux_test_workers
                           PUBLIC NNMUX_TEST_MODULES="${PROJECT_BINARY_DIR}/tests/modules")
target_link_libraries(nnmux_test_workers PUBLIC nnmux_core nnmux_worker_protocol nnmux_test_process
                                                nnmux_test_support GTest::gmock)
add_dependencies(nnmux_test_workers nnmux_worker nnmux_module_cpu-worker nnmux_module_faulty)
nnmux_tests(workers USES nnmux_test_workers)
target_link_libraries(workers_sandbox_test PRIVATE PkgConfig::seccomp)
add_dependencies(workers_sandbox_test nnmux_module_opencl)
nnmux_module(pretend-gpu TEST_ONLY SOURCES e2e/pretend_gpu.cc USES nnmux_backends DEVICES /dev/null)

add_subdirectory(vendors)
add_subdirectory(ops)
add_subdirectory(fuzz)
add_subdirectory(stress stress_parts)  # tests/stress is the program.
