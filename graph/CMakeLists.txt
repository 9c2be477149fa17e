nnmux_library(nnmux_graph DIRS . ops rewrite USES nnmux_base absl::flat_hash_map)
if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/import/CMakeLists.txt)
  add_subdirectory(import)
endif()
