nnmux_sanitize_unoptimised()

file(GLOB sources CONFIGURE_DEPENDS lib/*.cc)
add_library(nnmux_client_objects OBJECT ${sources})
target_include_directories(nnmux_client_objects PUBLIC include)
target_compile_definitions(nnmux_client_objects PRIVATE NNMUX_VERSION="${PROJECT_VERSION}")
target_link_libraries(nnmux_client_objects PUBLIC nnmux_shm nnmux_proto)
set_source_files_properties(lib/control.cc lib/endpoint.cc lib/messages.cc
  PROPERTIES COMPILE_OPTIONS -O1)

add_library(nnmux_client SHARED)
add_library(nnmux::nnmux ALIAS nnmux_client)
target_include_directories(nnmux_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(nnmux_client PRIVATE nnmux_client_objects)
# It is never unloaded, as gRPC's threads and the fork handler cannot be taken back.
target_link_options(nnmux_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/lib/exports.map LINKER:-z,nodelete)
set_target_properties(nnmux_client PROPERTIES
  OUTPUT_NAME nnmux EXPORT_NAME nnmux VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/lib/exports.map)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(cli)
  add_subdirectory(nnstreamer)
  # Python can load neither another architecture's code nor a sanitizer's.
  if(NOT CMAKE_CROSSCOMPILING AND NOT NNMUX_SANITIZE)
    add_subdirectory(python)
  endif()
endif()
