# Finds the libraries that every build needs, and names the packages of all that are missing at once.

# Otherwise a conda environment's libraries could be paired with the system's headers.
if(DEFINED ENV{CONDA_PREFIX})
  string(FIND "${CMAKE_CXX_COMPILER}" "$ENV{CONDA_PREFIX}/" position)
  if(position EQUAL 0)
    list(APPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  endif()
endif()

find_package(Threads REQUIRED)
foreach(package absl CLI11 hwy nlohmann_json spdlog TBB ZLIB)
  find_package(${package} QUIET)
endforeach()
# Debian 12's Protobuf has no CMake package, and CMake's module misses newer ones' use of Abseil.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE QUIET)
endif()
find_library(MILLSTREAM_ISAL_LIBRARY isal)  # For CRC-32C.
find_library(MILLSTREAM_LEVELDB_LIBRARY leveldb)
# oneDNN's own CMake package asks for OpenCL, which is not needed here.
find_path(MILLSTREAM_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
find_library(MILLSTREAM_DNNL_LIBRARY dnnl)

block()
  set(on_debian)
  set(on_conda)
  # `needed` is a target, or the variable that holds a path.
  macro(millstream_require needed debian_package conda_package)
    if(NOT TARGET ${needed} AND NOT ${needed})
      string(APPEND on_debian " ${debian_package}")
      string(APPEND on_conda " ${conda_package}")
    endif()
  endmacro()
  millstream_require(absl::statusor libabsl-dev libabseil)
  millstream_require(CLI11::CLI11 libcli11-dev cli11)
  millstream_require(hwy::hwy libhwy-dev libhwy)
  millstream_require(MILLSTREAM_ISAL_LIBRARY libisal-dev isa-l)
  millstream_require(MILLSTREAM_LEVELDB_LIBRARY libleveldb-dev leveldb)
  millstream_require(nlohmann_json::nlohmann_json nlohmann-json3-dev nlohmann_json)
  millstream_require(protobuf::libprotobuf libprotobuf-dev libprotobuf)
  millstream_require(protobuf::protoc protobuf-compiler libprotobuf)
  millstream_require(spdlog::spdlog_header_only libspdlog-dev spdlog)
  millstream_require(TBB::tbb libtbb-dev tbb-devel)
  millstream_require(ZLIB::ZLIB zlib1g-dev zlib)
  if(MILLSTREAM_ONEDNN)
    millstream_require(MILLSTREAM_DNNL_INCLUDE_DIR libdnnl-dev onednn)
  endif()
  if(on_debian)
    message(FATAL_ERROR "Millstream needs libraries that were not found. Install them with one of\n"
                        "  apt-get install${on_debian}\n"
                        "  conda install -c conda-forge${on_conda}\n"
                        "oneDNN alone is optional: -DMILLSTREAM_ONEDNN=OFF leaves it out.")
  endif()
endblock()
