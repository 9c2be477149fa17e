# What pyproject.toml builds: the extension, and the client library beside it.
cmake_minimum_required(VERSION 3.25)
project(nnmux_wheel LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
add_subdirectory(../../.. nnmux)
add_subdirectory(.. python)

install(TARGETS nnmux_python LIBRARY DESTINATION nnmux)
# A wheel has no links, so the library goes in under the name that the extension asks for.
install(FILES $<TARGET_FILE:nnmux::nnmux> DESTINATION nnmux RENAME $<TARGET_SONAME_FILE_NAME:nnmux::nnmux>)
