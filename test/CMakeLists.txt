find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS unit_test_framework)

# Tests spend their time in the compiler, not in running, so they are not optimised. The libraries under them are.
add_library(madbind_test_main STATIC support/main.cpp)
target_include_directories(madbind_test_main PUBLIC support)
target_link_libraries(madbind_test_main PUBLIC madbind_api Boost::unit_test_framework)
target_compile_options(madbind_test_main PUBLIC -O0)

# madbind_test(NAME SOURCES files... USES targets... [PRECOMPILE headers...])
function(madbind_test name)
  cmake_parse_arguments(test "" "" "SOURCES;USES;PRECOMPILE" ${ARGN})
  add_executable(test_${name} ${test_SOURCES})
  target_link_libraries(test_${name} PRIVATE madbind_test_main ${test_USES})
  if(test_PRECOMPILE)
    target_precompile_headers(test_${name} PRIVATE ${test_PRECOMPILE})
  endif()
  add_test(NAME ${name} COMMAND test_${name} --report_level=short)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

madbind_test(engine
  SOURCES rmpp/receiver.cpp rmpp/sender.cpp txn/message.cpp txn/random_transfers.cpp txn/requests.cpp
          txn/timer_wheel.cpp txn/transfers.cpp
  USES madbind_txn madbind_transport
  PRECOMPILE support/testing.hpp)
madbind_test(sim
  SOURCES transport/sim/fabric.cpp transport/sim/served.cpp transport/sim/topology.cpp transport/support.cpp
  USES madbind_host madbind_txn
  PRECOMPILE support/testing.hpp)
madbind_test(vendor
  SOURCES vendor/binds.cpp vendor/operations.cpp vendor/transports.cpp
  USES madbind
  PRECOMPILE support/testing.hpp <madbind/madbind.hpp> <boost/asio/co_spawn.hpp> <boost/asio/io_context.hpp>)
if(TARGET osmvendor)
  madbind_test(osmvendor SOURCES vendor/abi/osmvendor.cpp USES osmvendor madbind madbind_host madbind_opensm_headers osmcomp)
endif()

add_subdirectory(interop)
