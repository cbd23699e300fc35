set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The madbind project" CACHE STRING "The maintainer that the .deb names")
set(CPACK_PACKAGE_DESCRIPTION
    "A C++20 library, a command with fabric tools and a simulator, and drop-in
libosmvendor and libibumad that no program uses until it is pointed at them.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These two are loaded on first use, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libibumad3, libibverbs1")
# No stronger, since opensm's package starts a subnet manager, and Boost's replaces the headers of any other version.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
    "opensm, infiniband-diags, graphviz, libboost${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}-dev")
include(CPack)
