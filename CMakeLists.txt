cmake_minimum_required(VERSION 3.25)
project(millstream VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "A small dataflow runtime that runs TensorFlow graphs without TensorFlow")

option(MILLSTREAM_CUDA "Build the GPU plug-in if the CUDA Toolkit is found" ON)
option(MILLSTREAM_INSTALL "Add the rules for cmake --install" ${PROJECT_IS_TOP_LEVEL})
option(MILLSTREAM_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(MILLSTREAM_ONEDNN "Run large float32 products and convolutions on oneDNN" ON)
option(MILLSTREAM_PRECOMPILE "Precompile the common headers: faster when cold, but ccache cannot help" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wthread-safety>")

if(NOT PROJECT_IS_TOP_LEVEL)
  # A parent's warnings, hidden symbols and merged files are for its own code.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-w>)
  set(CMAKE_CXX_VISIBILITY_PRESET default)
  set(CMAKE_UNITY_BUILD OFF)
endif()
# Each library that is loaded delays the first result.
add_link_options(LINKER:--as-needed)

include(executor/package/dependencies.cmake)

# Sources spell their includes as users do: "millstream/<folder>/<file>.h".
set(MILLSTREAM_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${MILLSTREAM_INCLUDE_DIR}/millstream)
foreach(folder core resources devices ops executor tests bench)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${MILLSTREAM_INCLUDE_DIR}/millstream/${folder}
       SYMBOLIC)
endforeach()

# core/formats/x.proto gives the private header "millstream/core/formats/x.pb.h".
set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} core/formats/*.proto)
foreach(schema ${schemas})
  string(REPLACE ".proto" ".pb" stem ${generated_dir}/millstream/${schema})
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h DEPENDS ${schema}
    COMMAND protobuf::protoc -I ${MILLSTREAM_INCLUDE_DIR} --cpp_out ${generated_dir}
            millstream/${schema})
  list(APPEND generated ${stem}.cc)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS
  core/*.cc core/formats/*.cc
  resources/*.cc resources/datasets/*.cc
  devices/*.cc devices/cpu/*.cc devices/stream/*.cc
  ops/*.cc ops/array/*.cc ops/media/*.cc ops/math/*.cc ops/nn/*.cc
  executor/*.cc executor/*/*.cc)
list(FILTER sources EXCLUDE REGEX "/executor/(c_api|cli|python)/[^/]+$")  # The front ends.
include(executor/trace/page/embed.cmake)
millstream_embed_page(${generated_dir}/millstream/executor/trace/page.inc)
add_library(millstream SHARED ${sources} ${generated})
add_library(millstream::millstream ALIAS millstream)
target_compile_features(millstream PUBLIC cxx_std_20)
target_compile_options(millstream PRIVATE -fno-semantic-interposition -fvisibility-inlines-hidden)
target_include_directories(millstream PUBLIC $<BUILD_INTERFACE:${MILLSTREAM_INCLUDE_DIR}>)
target_include_directories(millstream SYSTEM PRIVATE ${generated_dir})
target_link_libraries(millstream
  PUBLIC absl::any_invocable absl::inlined_vector absl::flat_hash_map absl::status absl::statusor
         Threads::Threads
  PRIVATE absl::str_format absl::strings hwy::hwy nlohmann_json::nlohmann_json
          protobuf::libprotobuf spdlog::spdlog_header_only TBB::tbb ZLIB::ZLIB ${CMAKE_DL_LIBS}
          ${MILLSTREAM_ISAL_LIBRARY} ${MILLSTREAM_LEVELDB_LIBRARY})
# Little of spdlog and fmt is used, and loading them would add a tenth to the time to a first result.
target_compile_definitions(millstream PRIVATE FMT_HEADER_ONLY)
# These leave their loops for the compiler to vectorise.
set_source_files_properties(ops/math/axis_ops.cc ops/math/cast.cc ops/math/select_ops.cc
  ops/array/fill_ops.cc ops/array/indices.cc ops/array/sparse_ops.cc ops/media/resize_ops.cc
  ops/media/signal_ops.cc ops/nn/batch_norm_ops.cc
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
if(MILLSTREAM_PRECOMPILE)
  target_precompile_headers(millstream PRIVATE
    executor/session.h core/hash_map.h core/lock.h
    <filesystem> <map> <set>)
endif()
# nodelete: pool and timer threads are never joined, so their code must stay mapped.
target_link_options(millstream PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/executor/exports.map
  LINKER:-Bsymbolic-functions LINKER:-z,nodelete)

if(MILLSTREAM_ONEDNN)
  set_source_files_properties(ops/nn/onednn.cc PROPERTIES COMPILE_DEFINITIONS MILLSTREAM_ONEDNN)
  add_subdirectory(ops/nn/onednn)
endif()

# TensorFlow's C API. It binds its own symbols, so that it can share a process with the original.
file(GLOB c_api_sources CONFIGURE_DEPENDS executor/c_api/*.cc)
add_library(millstream_tf SHARED ${c_api_sources})
add_library(millstream::tf ALIAS millstream_tf)
target_compile_options(millstream_tf PRIVATE -fno-semantic-interposition)
target_include_directories(millstream_tf INTERFACE $<BUILD_INTERFACE:${MILLSTREAM_INCLUDE_DIR}>)
target_link_libraries(millstream_tf PRIVATE millstream)
target_link_options(millstream_tf PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/executor/c_api/exports.map LINKER:-Bsymbolic)

# Before 1.0, each minor version may change the ABI.
set_target_properties(millstream millstream_tf PROPERTIES
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

file(GLOB cli_sources CONFIGURE_DEPENDS executor/cli/*.cc executor/cli/bench/*.cc)
add_executable(millstream_cli ${cli_sources})
set_target_properties(millstream_cli PROPERTIES OUTPUT_NAME millstream)
target_compile_definitions(millstream_cli PRIVATE MILLSTREAM_VERSION="${PROJECT_VERSION}")
target_link_libraries(millstream_cli PRIVATE millstream absl::time absl::str_format absl::strings CLI11::CLI11)
add_subdirectory(executor/cli/timer)

if(MILLSTREAM_CUDA)
  find_package(CUDAToolkit 13)
  if(CUDAToolkit_FOUND)
    add_subdirectory(devices/cuda)
  endif()
endif()

add_subdirectory(devices/mpi)

# The library finds its plug-ins at run time, so nothing links to them.
set(plug_ins)
foreach(plug_in millstream_onednn millstream_cuda millstream_mpi)
  if(TARGET ${plug_in})
    list(APPEND plug_ins ${plug_in})
  endif()
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(millstream millstream_tf PROPERTIES SYSTEM ON)
endif()
if(NOT PROJECT_IS_TOP_LEVEL AND plug_ins)
  # A parent that builds only its own program must still get the plug-ins.
  add_library(millstream_plug_ins INTERFACE)
  add_dependencies(millstream_plug_ins ${plug_ins})
  set_target_properties(${plug_ins} PROPERTIES MILLSTREAM_PLUG_IN ON)
  set(is_not_plug_in $<NOT:$<BOOL:$<TARGET_PROPERTY:MILLSTREAM_PLUG_IN>>>)
  foreach(library millstream millstream_tf)
    target_link_libraries(${library} INTERFACE
      $<BUILD_INTERFACE:$<${is_not_plug_in}:millstream_plug_ins>>)
  endforeach()
endif()

# What a user needs.
add_custom_target(millstream_runtime)
add_dependencies(millstream_runtime millstream_cli millstream_tf ${plug_ins})

add_subdirectory(executor/python)

if(MILLSTREAM_INSTALL)
  include(executor/package/install.cmake)
  if(PROJECT_IS_TOP_LEVEL)
    include(executor/package/deb.cmake)
  endif()
endif()

if(MILLSTREAM_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
