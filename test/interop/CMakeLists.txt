# Shell tests of the command and of stock programs. Each function named case_* in a script is one test.
set(environment "MADBIND_BUILD=${PROJECT_BINARY_DIR}")
if(MADBIND_SANITIZE MATCHES address)
  # A stock program has no sanitizer runtime, and our libraries need it loaded first.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment "MADBIND_TEST_PRELOAD=${runtime}")
endif()

# For layers.sh: a line for each layer, with its folder and its include path.
get_property(layers GLOBAL PROPERTY MADBIND_LAYERS)
list(TRANSFORM layers REPLACE ".+"
  "$<TARGET_PROPERTY:\\0,SOURCE_DIR>$<SEMICOLON>$<TARGET_PROPERTY:\\0,INTERFACE_INCLUDE_DIRECTORIES>$<SEMICOLON>$<TARGET_PROPERTY:\\0,INCLUDE_DIRECTORIES>\n")
list(JOIN layers "" include_paths)
file(GENERATE OUTPUT include_paths.txt CONTENT "${include_paths}")

# madbind_script_tests(SCRIPT [CASE...]): all of its cases, or those named.
function(madbind_script_tests script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.sh)
  file(STRINGS ${script}.sh cases REGEX "^case_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^case_([a-z0-9_]+).*" "\\1")
  if(ARGN)
    set(cases ${ARGN})
  endif()
  foreach(case IN LISTS cases)
    add_test(NAME ${script}.${case} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh ${case})
    set_tests_properties(${script}.${case} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# Not under TSan, which would report OpenSM's own races; the drop-in's threads are covered by test_osmvendor.
if(NOT MADBIND_SANITIZE MATCHES thread)
  madbind_script_tests(opensm)
  madbind_script_tests(diags)
  madbind_script_tests(ibumad)
  madbind_script_tests(sa)
  madbind_script_tests(acm)
endif()
if(MADBIND_SANITIZE MATCHES address)
  madbind_script_tests(inspect a_file_of_format_1_opens_whole audit_finds_the_loop_when_dfsssps_levels_share_one_lane
    every_walk_takes_an_m_key_and_no_file_or_message_shows_it nodes_go_by_the_names_of_a_map)
  madbind_script_tests(scripting opensm_follows_new_cables_cards_and_switches wrong_input_to_a_fault_changes_nothing)
  madbind_script_tests(guest conformance)
  set_tests_properties(guest.conformance PROPERTIES COST 100)
endif()
if(NOT MADBIND_SANITIZE)
  madbind_script_tests(command)
  madbind_script_tests(counters)
  madbind_script_tests(discover)
  madbind_script_tests(examples)
  madbind_script_tests(fabric)
  madbind_script_tests(managers)
  madbind_script_tests(guest)
  madbind_script_tests(ibsim)
  madbind_script_tests(inspect)
  madbind_script_tests(install)
  madbind_script_tests(layers)
  madbind_script_tests(manual)
  madbind_script_tests(releases)
  madbind_script_tests(scripting)
  madbind_script_tests(topologies)
  # The longest start first, or one core would stand idle at the end.
  set_tests_properties(guest.kernel_peer_with_faults guest.kernel_peer_clean guest.conformance
    guest.infiniband_opensm guest.infiniband_managers guest.infiniband_transports scripting.the_example_sm_bears_the_loss_of_each_mad
    install.another_project_builds_with_fetch_content_and_without_opensms_headers PROPERTIES COST 100)
endif()
