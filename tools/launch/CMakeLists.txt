madbind_layer(launch
  SOURCES fabric_host.cpp families.cpp janitor.cpp opensm_setup.cpp processes.cpp subnet_manager.cpp sysfs_keeper.cpp
  USES madbind_cli madbind_simulator madbind_sysfs)
cmake_path(ABSOLUTE_PATH MADBIND_DROP_IN_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE drop_ins)
file(RELATIVE_PATH to_drop_ins ${CMAKE_INSTALL_FULL_BINDIR} ${drop_ins})
target_compile_definitions(madbind_launch PRIVATE MADBIND_DROP_INS_FROM_COMMAND="${to_drop_ins}")
