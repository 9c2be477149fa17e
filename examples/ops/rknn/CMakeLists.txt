# Neither is linked with librknnrt.so, as whoever loads them has its functions. On a board, build
# them as Rockchip's examples are built.
nnmux_plugin(rknn_correlation SOURCES correlation.c)
nnmux_plugin(rknn_warp SOURCES warp.c)
foreach(name rknn_correlation rknn_warp)
  target_include_directories(${name} PRIVATE include)
  configure_file(lib${name}.toml ${NNMUX_PLUGIN_FOLDER}/lib${name}.toml COPYONLY)
endforeach()
