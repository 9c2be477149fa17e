# The sub-plugin behind `tensor_filter framework=nnmux`. It needs none of NNStreamer to build.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(nnstreamer_filter_nnmux MODULE ${sources})
target_include_directories(nnstreamer_filter_nnmux PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(nnstreamer_filter_nnmux PRIVATE nnmux_client Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(nnstreamer_filter_nnmux PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nnstreamer/filters)
install(TARGETS nnstreamer_filter_nnmux LIBRARY DESTINATION lib/nnstreamer/filters)
