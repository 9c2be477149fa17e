# The OpenCL kernels, and the code that turns nodes into launches of them. It calls no OpenCL
# function, and only the module links it.
nnmux_library(nnmux_opencl_kernels DIRS . USES nnmux_kernels)

file(GLOB sources CONFIGURE_DEPENDS *.cl)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/opencl_sources.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${embedded} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${sources} arguments.h embed.cmake)
target_sources(nnmux_opencl_kernels PRIVATE ${embedded})
target_include_directories(nnmux_opencl_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
