nnmux_sanitize_foreign_calls()

nnmux_library(nnmux_nnstreamer_common DIRS common USES nnmux_base)

# In a folder of its own, where no program finds it in place of NNStreamer's.
file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cc)
add_library(nnmux_nnstreamer_stand_in SHARED ${sources})
target_link_libraries(nnmux_nnstreamer_stand_in PRIVATE nnmux_nnstreamer_common ${CMAKE_DL_LIBS})
set_target_properties(nnmux_nnstreamer_stand_in PROPERTIES
  OUTPUT_NAME nnstreamer-single LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/nnmux/nnstreamer)
install(TARGETS nnmux_nnstreamer_stand_in LIBRARY DESTINATION lib/nnmux/nnstreamer)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nnmux_module(nnstreamer SOURCES ${sources} USES nnmux_nnstreamer_common nnmux_vendor
  PATHS /etc/nnstreamer.ini
  HINT "docs/nnstreamer.md says how to set library_path and settings.library in [backends.nnstreamer]")
add_dependencies(nnmux_module_nnstreamer nnmux_nnstreamer_stand_in)

foreach(target nnmux_nnstreamer_common nnmux_nnstreamer_stand_in nnmux_module_nnstreamer)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
