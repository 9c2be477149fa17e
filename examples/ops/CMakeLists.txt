set(NNMUX_PLUGIN_FOLDER ${PROJECT_BINARY_DIR}/examples/ops)
nnmux_add_subdirectories()
