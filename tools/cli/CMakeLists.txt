find_package(CLI11 REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG GLOBAL COMPONENTS json)

madbind_layer(cli
  SOURCES command.cpp common_options.cpp event_loop.cpp json.cpp node_names.cpp output.cpp progress.cpp record_text.cpp
          roff.cpp walking.cpp
  USES madbind madbind_base Boost::json)
target_link_libraries(madbind_cli PRIVATE CLI11::CLI11)
target_compile_definitions(madbind_cli PRIVATE MADBIND_VERSION="${PROJECT_VERSION}")
