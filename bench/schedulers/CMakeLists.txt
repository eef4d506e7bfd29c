add_executable(schedulers_bench main.cc topology.cc on_millstream.cc on_tbb.cc)
target_link_libraries(schedulers_bench PRIVATE millstream TBB::tbb nlohmann_json::nlohmann_json)

find_package(Taskflow QUIET)
if(Taskflow_FOUND)
  target_sources(schedulers_bench PRIVATE on_taskflow.cc)
  target_compile_definitions(schedulers_bench PRIVATE HAVE_TASKFLOW)
  target_link_libraries(schedulers_bench PRIVATE Taskflow::Taskflow)
endif()
