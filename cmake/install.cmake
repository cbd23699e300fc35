include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/madbind)
install(TARGETS madbind EXPORT madbind INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/madbind ${PROJECT_BINARY_DIR}/include/madbind DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT madbind NAMESPACE madbind:: FILE madbind-targets.cmake DESTINATION ${package_dir})

# The source of a program for an earlier release builds with this one.
write_basic_package_version_file(madbind-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/madbind-config.cmake ${PROJECT_BINARY_DIR}/madbind-config-version.cmake DESTINATION ${package_dir})

# Its paths are relative, since the prefix is chosen as late as `cmake --install`.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(boost_headers Boost::headers INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM boost_headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM boost_headers PREPEND " -isystem ")
list(JOIN boost_headers "" boost_flags)
configure_file(cmake/madbind.pc.in madbind.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/madbind.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(MADBIND_TOOLS)
  install(FILES tools/cli/completion.bash RENAME madbind DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
  install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
  install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
endif()
