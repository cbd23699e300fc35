# Builds by itself too: cmake -S docs/examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(madbind_examples CXX)

if(NOT TARGET madbind::madbind)
  find_package(madbind REQUIRED)
endif()
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS unit_test_framework)

foreach(example api_tour services_tour port_errors sa_query responder subnet_manager link_cut_test scripted_device_test
        opensm_regression_test own_transport)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE madbind::madbind)
endforeach()
foreach(test link_cut_test scripted_device_test opensm_regression_test)
  target_link_libraries(${test} PRIVATE Boost::unit_test_framework)
endforeach()
