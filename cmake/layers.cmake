# madbind_layer(NAME [WITH_SUBFOLDERS] [SOURCES files...] [USES targets...])
#
# A layer's headers are included by their path from the top of the tree, but that is on nobody's include path.
# Instead each layer has a folder in the build tree that holds links to its own headers alone, and passes it on to
# those that use it. So an include that goes the wrong way fails the build.
function(madbind_layer name)
  cmake_parse_arguments(layer "WITH_SUBFOLDERS" "" "SOURCES;USES" ${ARGN})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  set_property(GLOBAL APPEND PROPERTY MADBIND_LAYERS madbind_${name})
  set(search GLOB)
  if(layer_WITH_SUBFOLDERS)
    set(search GLOB_RECURSE)
  endif()
  file(${search} headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/*.hpp)
  file(REMOVE_RECURSE ${view})
  foreach(header IN LISTS headers)
    cmake_path(GET header PARENT_PATH parent)
    file(MAKE_DIRECTORY ${view}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${header} ${view}/${header} SYMBOLIC)
  endforeach()

  if(NOT layer_SOURCES)
    add_library(madbind_${name} INTERFACE)
    target_include_directories(madbind_${name} INTERFACE ${view})
    target_link_libraries(madbind_${name} INTERFACE madbind_api ${layer_USES})
    return()
  endif()
  add_library(madbind_${name} STATIC ${layer_SOURCES})
  target_include_directories(madbind_${name} PUBLIC ${view})
  target_link_libraries(madbind_${name} PUBLIC madbind_api ${layer_USES})
endfunction()

# The build tree has the layout of an installation, so that the command finds the drop-ins in the same way in both.
# Scripts are written against lib/madbind, whatever the distribution calls its library folder.
set(MADBIND_DROP_IN_DIR lib/madbind)

# Puts a program or shared library in `folder`, from where it finds libmadbind by a relative path.
function(madbind_place target folder)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE installed)
  file(RELATIVE_PATH to_library ${installed} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder}
    INSTALL_RPATH "$ORIGIN/${to_library}")
  # CMake's own path for a build tree ends in a colon, and so has the loader search the working folder too.
  if(CMAKE_INSTALL_LIBDIR STREQUAL lib)
    set_target_properties(${target} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endfunction()

# Hidden visibility is not enough: Asio and the standard library mark their own symbols as visible.
function(madbind_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  if(NOT MADBIND_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# For the layers that every packet or line passes. A tenth of their time would go on calls between their small functions.
function(madbind_inline_freely)
  foreach(name IN LISTS ARGN)
    target_compile_options(madbind_${name} PRIVATE
      $<$<CXX_COMPILER_ID:GNU>:--param=max-inline-insns-auto=160 --param=inline-unit-growth=200>)
  endforeach()
endfunction()
