cmake_minimum_required(VERSION 3.25)
project(nnmux VERSION 0.1.0 LANGUAGES C CXX)

option(NNMUX_TESTS "Build the tests and benchmarks" ON)

include(cmake/toolchain.cmake)
include(cmake/targets.cmake)

find_package(absl REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

# Each folder may use only those before it.
foreach(folder base proto shm graph exec kernels backends daemon client)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

add_subdirectory(examples)

if(NNMUX_TESTS)
  enable_testing()
  add_subdirectory(tests)
  if(EXISTS ${PROJECT_SOURCE_DIR}/bench/CMakeLists.txt)
    add_subdirectory(bench)
  endif()
endif()
