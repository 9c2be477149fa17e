cmake_minimum_required(VERSION 3.25)
project(nnmux VERSION 0.1.0 LANGUAGES C CXX)

option(NNMUX_TESTS "Build the tests and benchmarks" ON)

include(cmake/toolchain.cmake)
include(cmake/sanitizers.cmake)
include(cmake/targets.cmake)

find_package(absl REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Inside another project there is only the client library, nnmux::nnmux.
if(NOT PROJECT_IS_TOP_LEVEL)
  foreach(folder base proto shm client)
    add_subdirectory(${folder} EXCLUDE_FROM_ALL)
  endforeach()
  return()
endif()

pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy)

# Each folder may use only those before it.
foreach(folder base proto shm graph exec kernels backends daemon client examples packaging)
  add_subdirectory(${folder})
endforeach()

if(NNMUX_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
