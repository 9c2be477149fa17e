foreach(language c cc)
  add_executable(classify_${language} classify.${language})
  target_link_libraries(classify_${language} PRIVATE nnmux_client)
  # The oldest standards that the public headers promise to work with.
  set_target_properties(classify_${language} PROPERTIES
    C_STANDARD 99 CXX_STANDARD 17 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()

add_executable(camera camera/camera.cc)
target_link_libraries(camera PRIVATE nnmux_client)
set_target_properties(camera PROPERTIES
  CXX_STANDARD 17 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_subdirectory(ops)
