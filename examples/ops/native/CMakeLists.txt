foreach(name correlation median_blur)
  nnmux_plugin(${name} SOURCES ${name}.c)
  # The oldest standard that nnmux/op.h promises to work with.
  target_compile_options(${name} PRIVATE -std=c99 -pedantic-errors)
endforeach()
