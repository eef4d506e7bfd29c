find_package(benchmark REQUIRED)

add_library(crowd OBJECT ../tests/support/crowd.cc)
target_link_libraries(crowd PUBLIC millstream)

add_executable(soak soak.cc)
target_link_libraries(soak PRIVATE crowd)

file(GLOB benchmarks CONFIGURE_DEPENDS *_bench.cc)
add_executable(millstream_bench ${benchmarks})
target_link_libraries(millstream_bench PRIVATE crowd millstream benchmark::benchmark_main)

add_executable(time_c_api tensorflow/time_c_api.cc)
target_link_libraries(time_c_api PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

add_executable(millstream_scale scale.cc)
target_link_libraries(millstream_scale PRIVATE millstream)

if(TARGET millstream_mpi)
  add_subdirectory(cluster)
endif()

add_subdirectory(schedulers)
