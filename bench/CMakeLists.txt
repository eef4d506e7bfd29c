find_package(benchmark REQUIRED)

add_library(crowd OBJECT ../tests/support/crowd.cc)
target_link_libraries(crowd PUBLIC millstream)

add_executable(soak soak.cc)
target_link_libraries(soak PRIVATE crowd)

file(GLOB benchmarks CONFIGURE_DEPENDS *_bench.cc)
add_executable(millstream_bench ${benchmarks})
target_link_libraries(millstream_bench PRIVATE crowd millstream benchmark::benchmark_main)

add_executable(millstream_scale scale.cc)
target_link_libraries(millstream_scale PRIVATE millstream)

if(TARGET millstream_mpi)
  add_subdirectory(cluster)
endif()

add_subdirectory(schedulers)

# What `./dev bench` runs.
add_custom_target(benchmarks)
add_dependencies(benchmarks millstream_runtime millstream_bench schedulers_bench)
if(TARGET millstream_python)
  add_dependencies(benchmarks millstream_python)
endif()
