find_package(CLI11 REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json)

# The subcommands that open ports use the public API alone. `run` and `sim` also host a fabric.
madbind_layer(tools
  SOURCES acm.cpp acm_protocol.cpp acm_server.cpp bench.cpp benchmarks.cpp command.cpp
          common_options.cpp counters.cpp discover.cpp echo.cpp
          event_loop.cpp events.cpp fabric_diff.cpp fabric_host.cpp fault.cpp output.cpp picture.cpp ports.cpp
          processes.cpp progress.cpp record_text.cpp resolve.cpp run.cpp sa.cpp sim.cpp status.cpp subnet_manager.cpp
          walk.cpp
  USES madbind madbind_host Boost::json)
target_link_libraries(madbind_tools PRIVATE CLI11::CLI11)
target_compile_definitions(madbind_tools PRIVATE MADBIND_VERSION="${PROJECT_VERSION}")
cmake_path(ABSOLUTE_PATH MADBIND_DROP_IN_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE drop_ins)
file(RELATIVE_PATH to_drop_ins ${CMAKE_INSTALL_FULL_BINDIR} ${drop_ins})
target_compile_definitions(madbind_tools PRIVATE MADBIND_DROP_INS_FROM_COMMAND="${to_drop_ins}")

add_executable(madbind_command main.cpp)
target_link_libraries(madbind_command PRIVATE madbind_tools)
set_target_properties(madbind_command PROPERTIES OUTPUT_NAME madbind)
madbind_place(madbind_command ${CMAKE_INSTALL_BINDIR})
install(TARGETS madbind_command)
