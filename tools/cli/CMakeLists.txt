find_package(CLI11 REQUIRED)

madbind_layer(cli
  SOURCES command.cpp common_options.cpp dot.cpp event_loop.cpp json.cpp key_files.cpp node_names.cpp output.cpp progress.cpp
          record_text.cpp roff.cpp walking.cpp
  USES madbind madbind_ib)
target_link_libraries(madbind_cli PRIVATE CLI11::CLI11)
target_compile_definitions(madbind_cli PRIVATE MADBIND_VERSION="${PROJECT_VERSION}")
