# The subcommands that open ports use the public API alone. `run` and `sim` also host a fabric.
madbind_layer(commands WITH_SUBFOLDERS
  SOURCES acm/acm.cpp acm/protocol.cpp acm/server.cpp bench/bench.cpp bench/benchmarks.cpp counters.cpp
          discover/discover.cpp discover/fabric_diff.cpp discover/picture.cpp discover/walk.cpp echo.cpp events.cpp
          fault.cpp ports.cpp resolve.cpp run.cpp sa.cpp sim.cpp status.cpp
  USES madbind_launch)

add_executable(madbind_command main.cpp)
target_link_libraries(madbind_command PRIVATE madbind_commands)
set_target_properties(madbind_command PROPERTIES OUTPUT_NAME madbind)
madbind_place(madbind_command ${CMAKE_INSTALL_BINDIR})
install(TARGETS madbind_command)
