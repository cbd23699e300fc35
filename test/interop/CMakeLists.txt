# Shell tests of the command and of stock programs. Each function named case_* in a script is one test.
set(environment "MADBIND_BUILD=${PROJECT_BINARY_DIR}")
if(MADBIND_SANITIZE MATCHES address)
  # A stock program has no sanitizer runtime, and our libraries need it loaded first.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment "MADBIND_TEST_PRELOAD=${runtime}")
endif()

function(madbind_script_tests script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script}.sh)
  file(STRINGS ${script}.sh cases REGEX "^case_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^case_([a-z0-9_]+).*" "\\1")
  foreach(case IN LISTS cases)
    add_test(NAME ${script}.${case} COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh ${case})
    set_tests_properties(${script}.${case} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

# Not under TSan, which would report OpenSM's own races; the drop-in's threads are covered by test_osmvendor.
if(NOT MADBIND_SANITIZE MATCHES thread)
  madbind_script_tests(opensm)
endif()
if(NOT MADBIND_SANITIZE)
  madbind_script_tests(command)
  madbind_script_tests(guest)
  madbind_script_tests(ibsim)
  madbind_script_tests(install)
  madbind_script_tests(real_topologies)
endif()
