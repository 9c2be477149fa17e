# For tests/e2e/test_op_*.py.
foreach(variant version1 version2 relu hanging crashing crowded)
  string(TOUPPER ${variant} macro)
  nnmux_plugin(registry_${variant} SOURCES marker.c)
  target_compile_definitions(registry_${variant} PRIVATE ${macro})
endforeach()
