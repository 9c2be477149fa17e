# Another project, which tests/package copies out of the checkout with the two classify examples.
cmake_minimum_required(VERSION 3.25)
project(consumer C CXX)

if(NNMUX_URL)
  include(FetchContent)
  FetchContent_Declare(nnmux GIT_REPOSITORY ${NNMUX_URL} GIT_TAG main)
  FetchContent_MakeAvailable(nnmux)
else()
  find_package(nnmux 0.1 REQUIRED)
endif()

foreach(language c cc)
  add_executable(classify_${language} classify.${language})
  target_link_libraries(classify_${language} PRIVATE nnmux::nnmux)
endforeach()
