add_executable(fuzz fabric_files.cpp main.cpp packets.cpp services.cpp)
target_link_libraries(fuzz PRIVATE madbind madbind_commands madbind_link madbind_resolver madbind_txn)
if(MADBIND_SANITIZE MATCHES fuzzer)
  target_compile_definitions(fuzz PRIVATE MADBIND_LIBFUZZER)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  return()
endif()

target_compile_options(fuzz PRIVATE -O0)
foreach(target engine agents channel topology saved_fabric subnet_list db_csv cable_plan table_dump partition_file
        host_list sa_records resolver_files resolver_socket negotiation link_frames)
  file(GLOB inputs CONFIGURE_DEPENDS inputs/${target}/*)
  add_test(NAME fuzz.${target} COMMAND fuzz ${target} ${inputs})
endforeach()
