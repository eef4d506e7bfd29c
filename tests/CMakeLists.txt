find_package(GTest REQUIRED)
include(GoogleTest)

# Tests compile several times faster unoptimised, and the library under test is still optimised.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC millstream GTest::gtest_main)
if(MILLSTREAM_ONEDNN)
  add_dependencies(test_support millstream_onednn)
endif()

# tests/ops/queue_test.cc becomes the program ops_queue_test.
file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
foreach(source ${tests})
  string(REGEX REPLACE "\\.cc$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 300)
endforeach()

add_subdirectory(exploration)
target_link_libraries(exploration_schedules_test PRIVATE exploration)

# It chooses each instruction set in turn.
target_link_libraries(ops_elementwise_test PRIVATE hwy::hwy)

# Each program in docs/examples must build and succeed.
file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/examples/*.cc)
foreach(source ${examples})
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE millstream)
  add_test(NAME example_${name} COMMAND example_${name})
endforeach()
set_tests_properties(example_custom_op PROPERTIES PASS_REGULAR_EXPRESSION "^\\[2.5, 6\\]")

target_link_libraries(executor_limits_test PRIVATE ZLIB::ZLIB)
target_link_libraries(executor_c_api_test PRIVATE millstream_tf)
target_link_libraries(executor_scale_test PRIVATE millstream_tf)
target_compile_definitions(executor_bench_command_test PRIVATE
  C_LIBRARY="$<TARGET_FILE:millstream_tf>")
foreach(name executor_bench_command_test executor_cli_test executor_limits_test executor_ordinary_files_test executor_mpi_test)
  add_dependencies(${name} millstream_cli)
  target_compile_definitions(${name} PRIVATE PROGRAM="$<TARGET_FILE:millstream_cli>"
    EXAMPLES="${PROJECT_SOURCE_DIR}/docs/examples")
endforeach()

# Its tests pass Open MPI's options to mpirun, and skip where there is no such program.
set(mpirun "")
if(TARGET millstream_mpi)
  find_package(MPI 3 REQUIRED COMPONENTS C)
  add_executable(mpi_host executor/mpi_host.cc)
  target_compile_definitions(mpi_host PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(mpi_host PRIVATE millstream MPI::MPI_C)
  add_dependencies(executor_mpi_test mpi_host example_cluster millstream_mpi)
  execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(version MATCHES "Open MPI|OpenRTE" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    set(mpirun ${MPIEXEC_EXECUTABLE})
  endif()
endif()
target_compile_definitions(executor_mpi_test PRIVATE MPIRUN="${mpirun}"
  EXAMPLE="$<TARGET_FILE:example_cluster>" HOST_PROGRAM="${CMAKE_CURRENT_BINARY_DIR}/mpi_host")

# The differential tests compare both programs with TensorFlow.
add_executable(built_graph differential/built_graph.cc)
target_link_libraries(built_graph PRIVATE millstream)
add_executable(c_program executor/c_program.c)
target_link_libraries(c_program PRIVATE millstream_tf)
add_test(NAME c_program COMMAND sh -c "\"$0\" | diff \"$1\" -" $<TARGET_FILE:c_program>
  ${CMAKE_CURRENT_SOURCE_DIR}/executor/c_program.txt)

# The library exports its public API and plug-in interface, and nothing private or borrowed.
add_test(NAME exported_symbols COMMAND ${CMAKE_NM} --dynamic --defined-only $<TARGET_FILE:millstream>)
set_tests_properties(exported_symbols PROPERTIES
  PASS_REGULAR_EXPRESSION " _ZN10millstream7Session"
  FAIL_REGULAR_EXPRESSION " _ZN?K?(10millstream[0-9]+[a-z]|St|4absl|6google|3tbb|3hwy|6spdlog)")

# A consumer would need the sanitizer's flags too.
if(MILLSTREAM_INSTALL AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_subdirectory(package)
endif()

add_subdirectory(fuzz)
