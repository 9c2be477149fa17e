# What `cmake --install` installs. The prefix can be chosen then, so nothing here depends on it.
include(CMakePackageConfigHelpers)

# Builds all that is installed, and no test.
add_custom_target(programs)
add_dependencies(programs nnmuxd nnmux_cli nnstreamer_filter_nnmux)

set(NNMUX_LIBDIR lib/${CMAKE_LIBRARY_ARCHITECTURE} CACHE STRING "The library's folder in the prefix")

install(TARGETS nnmuxd nnmux_cli RUNTIME DESTINATION bin)
install(TARGETS nnmux_client EXPORT nnmux LIBRARY DESTINATION ${NNMUX_LIBDIR}
        INCLUDES DESTINATION include)
install(DIRECTORY ../client/include/nnmux DESTINATION include)
install(FILES ../proto/nnmux/v1/nnmux.proto DESTINATION include/nnmux/v1)

set(cmake_folder ${NNMUX_LIBDIR}/cmake/nnmux)
install(EXPORT nnmux NAMESPACE nnmux:: FILE nnmux-config.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(nnmux-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nnmux-config-version.cmake DESTINATION ${cmake_folder})

install(CODE "
  set(libdir [[${NNMUX_LIBDIR}]])
  set(version ${PROJECT_VERSION})
  configure_file([[${CMAKE_CURRENT_SOURCE_DIR}/nnmux.pc.in]]
                 [[${CMAKE_CURRENT_BINARY_DIR}/nnmux.pc]] @ONLY)")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nnmux.pc DESTINATION ${NNMUX_LIBDIR}/pkgconfig)

install(DIRECTORY ../systemd/ DESTINATION lib/systemd/system FILES_MATCHING REGEX "[.](service|socket)$")
install(FILES ../systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME nnmux.conf)
install(FILES ../systemd/tmpfiles.conf DESTINATION lib/tmpfiles.d RENAME nnmux.conf)
install(FILES ../systemd/udev.rules DESTINATION lib/udev/rules.d RENAME 60-nnmux.rules)
# Not into /etc, where it would replace the administrator's.
install(FILES ../systemd/nnmux.toml DESTINATION share/nnmux)

foreach(program nnmux nnmuxd)
  install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME ${program})
endforeach()
install(DIRECTORY ../docs/ DESTINATION share/doc/nnmux)
