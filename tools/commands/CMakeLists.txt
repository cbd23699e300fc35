# The subcommands that open ports use the public API alone. `run` and `sim` also host a fabric.
madbind_layer(commands WITH_SUBFOLDERS
  SOURCES acm/acm.cpp acm/protocol.cpp acm/server.cpp audit.cpp bench/bench.cpp bench/benchmarks.cpp compare.cpp
          counters/counters.cpp counters/link_health.cpp counters/peers.cpp counters/prometheus.cpp counters/readings.cpp
          counters/thresholds.cpp discover/discover.cpp discover/picture.cpp discover/subnets.cpp discover/topology_file.cpp
          echo.cpp events.cpp fault.cpp partitions.cpp ports.cpp resolve.cpp routes/load_picture.cpp routes/routes.cpp run.cpp
          sa.cpp save.cpp sim.cpp status.cpp trace.cpp wait.cpp
  USES madbind_launch madbind_services)

add_executable(madbind_command main.cpp)
target_link_libraries(madbind_command PRIVATE madbind_commands)
set_target_properties(madbind_command PROPERTIES OUTPUT_NAME madbind)
madbind_place(madbind_command ${CMAKE_INSTALL_BINDIR})
install(TARGETS madbind_command)

# The man page is its hand-written frame around what the subcommands say of themselves.
add_executable(madbind_man_page man_page.cpp)
target_link_libraries(madbind_man_page PRIVATE madbind_commands)
set(frame ${CMAKE_CURRENT_SOURCE_DIR}/madbind.1.in)
set(page ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_MANDIR}/man1/madbind.1)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_MANDIR}/man1)
add_custom_command(OUTPUT ${page} COMMAND madbind_man_page ${frame} ${page} DEPENDS madbind_man_page ${frame} VERBATIM)
add_custom_target(madbind_manual ALL DEPENDS ${page})
install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
