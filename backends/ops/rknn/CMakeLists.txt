# What plugins get in place of librknnrt.so. It is never installed: the module carries it as data,
# so that nothing else on a board can take it for Rockchip's.
add_library(rknn_stand_in SHARED stand_in/librknnrt.cc)
target_include_directories(rknn_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(rknn_stand_in PROPERTIES OUTPUT_NAME rknnrt
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(embedded ${CMAKE_CURRENT_BINARY_DIR}/stand_in_bytes.c)
add_custom_command(OUTPUT ${embedded} DEPENDS rknn_stand_in stand_in/embed.cmake
  COMMAND ${CMAKE_COMMAND} -D from=$<TARGET_FILE:rknn_stand_in> -D to=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/stand_in/embed.cmake)
add_library(nnmux_rknn_stand_in_bytes STATIC ${embedded})
target_link_libraries(nnmux_ops PUBLIC nnmux_rknn_stand_in_bytes nnmux_rknn nnmux_allocators)
