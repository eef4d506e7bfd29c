option(MILLSTREAM_MPI "Build the plug-in for several machines if MPI is found" ON)
if(MILLSTREAM_MPI)
  find_package(MPI 3 COMPONENTS C)
endif()
if(NOT MPI_C_FOUND)
  return()
endif()

add_library(millstream_mpi MODULE mpi_transport.cc)
set_target_properties(millstream_mpi PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Without these, mpi.h brings in C++ bindings that the standard has dropped.
target_compile_definitions(millstream_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(millstream_mpi PRIVATE millstream MPI::MPI_C)
