include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/madbind)
install(TARGETS madbind EXPORT madbind INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/madbind DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT madbind NAMESPACE madbind:: FILE madbind-targets.cmake DESTINATION ${package_dir})

# Every release runs the programs of every earlier one.
write_basic_package_version_file(madbind-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/madbind-config.cmake ${PROJECT_BINARY_DIR}/madbind-config-version.cmake DESTINATION ${package_dir})
