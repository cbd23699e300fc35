find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS unit_test_framework)

# Tests spend their time in the compiler, not in running, so they are not optimised. The libraries under them are.
add_library(madbind_test_main STATIC support/main.cpp)
target_include_directories(madbind_test_main PUBLIC support)
target_link_libraries(madbind_test_main PUBLIC madbind_api Boost::unit_test_framework)
target_compile_options(madbind_test_main PUBLIC -O0 $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

# madbind_test(NAME SOURCES files... USES targets...)
function(madbind_test name)
  cmake_parse_arguments(test "" "" "SOURCES;USES" ${ARGN})
  add_executable(test_${name} ${test_SOURCES})
  target_link_libraries(test_${name} PRIVATE madbind_test_main ${test_USES})
  set_target_properties(test_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
  add_test(NAME ${name} COMMAND test_${name} --report_level=short)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# TSan has nothing to find in a suite with one thread, and takes ten times as long over it.
if(NOT MADBIND_SANITIZE MATCHES thread)
  madbind_test(engine
    SOURCES rmpp/other_stacks.cpp rmpp/receiver.cpp rmpp/sender.cpp txn/admission.cpp txn/driver.cpp txn/early_repeats.cpp
            txn/message.cpp txn/pacing.cpp txn/random_transfers.cpp txn/requests.cpp txn/timer_wheel.cpp txn/transfers.cpp
    USES madbind_txn madbind_ib)
  add_subdirectory(fuzz)
  add_subdirectory(simulation)
endif()
# Apart, since it replaces malloc and caps the address space, neither of which a sanitizer can bear.
if(NOT MADBIND_SANITIZE)
  madbind_test(costs SOURCES txn/costs.cpp txn/limits.cpp USES madbind madbind_txn madbind_ib)
endif()
madbind_test(sim SOURCES transport/sim/served/server.cpp USES madbind_served madbind_txn)
madbind_test(vendor
  SOURCES vendor/simulator/devices.cpp vendor/simulator/faults.cpp vendor/simulator/scripts.cpp
          vendor/port/binds.cpp vendor/port/executors.cpp vendor/port/fairness.cpp vendor/port/forks.cpp vendor/port/operations.cpp vendor/port/pacing.cpp
          vendor/port/transports.cpp
  USES madbind madbind_served)
madbind_test(services
  SOURCES vendor/services/link/connection.cpp vendor/services/link/negotiation.cpp
          vendor/services/resolver/core.cpp vendor/services/resolver/multicast.cpp
          vendor/port/overload.cpp vendor/services/sa/client.cpp vendor/services/sa/on_opensm.cpp vendor/services/sa/registrations.cpp
  USES madbind madbind_link)
if(NOT MADBIND_SANITIZE MATCHES thread)
  target_sources(test_sim PRIVATE transport/base/text_and_settings.cpp transport/capture/keys.cpp transport/sim/fabric/fabric.cpp
    transport/sim/fabric/keys.cpp transport/sim/fabric/multicast.cpp transport/sim/fabric/optional_attributes.cpp
    transport/sim/fabric/performance.cpp transport/sim/fabric/strictness.cpp transport/sim/fabric/violations.cpp transport/sim/topology/read.cpp)
  target_sources(test_vendor PRIVATE vendor/simulator/cabling.cpp vendor/simulator/living_hosts.cpp)
  target_sources(test_services PRIVATE vendor/services/sa/selection.cpp vendor/services/smp/attributes.cpp
    vendor/services/inspect/audit.cpp vendor/services/inspect/snapshots.cpp vendor/services/inspect/traffic.cpp
    vendor/services/inspect/verdicts.cpp vendor/services/link/connected_link.cpp vendor/services/link/slow_paths.cpp)
endif()
if(TARGET osmvendor)
  madbind_test(osmvendor SOURCES vendor/abi/osmvendor.cpp vendor/abi/osmvendor_sa.cpp vendor/abi/osmvendor_tuning.cpp
    USES osmvendor madbind madbind_served madbind_opensm_headers)
  target_link_options(test_osmvendor PRIVATE LINKER:--export-dynamic-symbol=osm_vl15_init)
  if(TARGET test_costs)
    target_sources(test_costs PRIVATE vendor/abi/osmvendor_costs.cpp)
    target_link_libraries(test_costs PRIVATE osmvendor madbind_served madbind_opensm_headers)
  endif()
endif()

madbind_test(ibumad SOURCES vendor/abi/ibumad.cpp USES ibumad_drop_in madbind madbind_served)

# One program for the suites of the real transports. Those that need a guest or ibsim are run by interop/.
find_library(MADBIND_UMAD_LIBRARY ibumad REQUIRED)
find_library(MADBIND_VERBS_LIBRARY ibverbs REQUIRED)
add_executable(test_transports
  guest/devices.cpp guest/links.cpp transport/conformance.cpp transport/umad/on_ibsim.cpp transport/umad/on_odd_machine.cpp)
target_link_libraries(test_transports PRIVATE madbind_test_main madbind ${MADBIND_VERBS_LIBRARY})
add_test(NAME conformance_on_sim COMMAND test_transports --run_test=conformance --report_level=short)

add_test(NAME conformance_on_sim_qp COMMAND test_transports --run_test=conformance --report_level=short)
set_tests_properties(conformance_on_sim_qp PROPERTIES ENVIRONMENT "MADBIND_TEST_CLIENT=sim_qp;MADBIND_TEST_SERVER=sim_qp")

add_library(odd_machine SHARED transport/umad/odd_machine.cpp)
set_target_properties(odd_machine PROPERTIES OUTPUT_NAME ibumad SOVERSION 3 LIBRARY_OUTPUT_DIRECTORY odd_machine)
add_test(NAME umad_on_odd_machine COMMAND test_transports --run_test=on_odd_machine --report_level=short)
set_tests_properties(umad_on_odd_machine PROPERTIES
  ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:odd_machine>)
set_tests_properties(conformance_on_sim conformance_on_sim_qp umad_on_odd_machine PROPERTIES TIMEOUT 300)

add_executable(kernel_peer guest/kernel_peer.cpp)
target_link_libraries(kernel_peer PRIVATE ${MADBIND_UMAD_LIBRARY})
foreach(program bench/umad_client bench/path_client bench/sa_asker)
  cmake_path(GET program STEM name)
  add_executable(${name} ${program}.cpp)
  target_link_libraries(${name} PRIVATE madbind_api ${MADBIND_UMAD_LIBRARY})
endforeach()
add_executable(madbind_peer guest/madbind_peer.cpp)
target_link_libraries(madbind_peer PRIVATE madbind)

if(NOT MADBIND_SANITIZE)
  add_executable(timed_waits vendor/abi/timed_waits.cpp)
  if(TARGET osmvendor)
    add_library(slow_sa MODULE bench/slow_sa.cpp)
    target_link_libraries(slow_sa PRIVATE madbind_opensm_headers ${CMAKE_DL_LIBS})
  endif()
  add_executable(link_timer bench/link_timer.cpp)
  target_link_libraries(link_timer PRIVATE madbind)
  add_executable(ib_bridge guest/ib_bridge.cpp)
  target_link_libraries(ib_bridge PRIVATE madbind_served)
  target_sources(test_transports PRIVATE guest/infiniband.cpp)
  add_executable(umad_rules guest/umad_rules.cpp)
  target_compile_options(umad_rules PRIVATE -O0)
  target_link_libraries(umad_rules PRIVATE madbind_api fmt::fmt ${MADBIND_UMAD_LIBRARY})
  add_custom_target(for_ib_guest DEPENDS ib_bridge madbind_command ibumad_drop_in fast_clocks $<TARGET_NAME_IF_EXISTS:osmvendor>)
endif()

add_subdirectory(interop)
