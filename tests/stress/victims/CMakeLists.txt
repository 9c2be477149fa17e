add_executable(victims victims.cc)
target_link_libraries(victims PRIVATE nnmux_client nnmux_shm)
target_compile_definitions(stress PRIVATE NNMUX_VICTIMS="$<TARGET_FILE:victims>")
add_dependencies(stress victims)
