cmake_minimum_required(VERSION 3.25)
# The minor version counts the releases, and is the soname too.
project(madbind VERSION 0.3.0 DESCRIPTION "InfiniBand management datagrams over interchangeable transports" LANGUAGES CXX)

include(GNUInstallDirs)
include(cmake/layers.cmake)

option(MADBIND_TOOLS "Build the command and the drop-ins, and not only the library" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and the examples" ON)
endif()
option(MADBIND_WERROR "Treat warnings as errors" OFF)
option(MADBIND_ENGINE_ASSERTS "Keep the asserts of the engine in an optimised build" OFF)
set(MADBIND_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Most of a file's time goes on Boost's headers, so a target's files are compiled together.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 16)
endif()
# g++ copies and clears a MAD with `rep` instructions, which are slow to start.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options($<$<CONFIG:Release,RelWithDebInfo>:-mstringop-strategy=libcall>)
endif()
add_compile_options(-fno-semantic-interposition -fno-plt)

add_compile_options(-Wall -Wextra -Wconversion $<$<BOOL:${MADBIND_WERROR}>:-Werror>)
if(MADBIND_SANITIZE)
  # g++ warns that TSan does not understand the fences in Asio.
  add_compile_options(-fsanitize=${MADBIND_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
                      $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
  add_link_options(-fsanitize=${MADBIND_SANITIZE})
endif()

find_package(Boost 1.81 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# The public headers: what every layer may include.
add_library(madbind_api INTERFACE)
configure_file(cmake/built_with.hpp.in include/madbind/detail/built_with.hpp @ONLY)
target_include_directories(madbind_api INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
target_link_libraries(madbind_api INTERFACE Boost::headers)

# Each folder is one target with one job, and uses only folders that come before it.
set(folders
  rmpp txn
  transport/base transport/ib transport/ib/audit transport/ib/traffic
  transport/capture transport/rdma transport/umad transport/verbs
  transport/sim/topology transport/sim/fabric transport/sim/embedded transport/sim/served
  vendor/core vendor/port vendor/services vendor/services/sa vendor/services/smp vendor/services/inspect
  vendor/services/resolver vendor/services/link vendor/simulator vendor)
if(MADBIND_TOOLS)
  list(APPEND folders vendor/abi/osmvendor vendor/abi/sysfs vendor/abi/ibumad vendor/abi/clock tools/cli tools/launch tools/commands)
endif()
foreach(folder IN LISTS folders)
  add_subdirectory(${folder})
endforeach()
madbind_inline_freely(rmpp txn umad topology fabric core port)

include(cmake/install.cmake)
if(NOT PROJECT_IS_TOP_LEVEL OR NOT MADBIND_TOOLS)
  return()
endif()

include(cmake/deb.cmake)
if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(test)
  if(NOT MADBIND_SANITIZE MATCHES thread)
    add_compile_options(-O0)
    add_subdirectory(docs/examples)
  endif()
endif()
