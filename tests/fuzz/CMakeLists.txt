# The targets repair checksums with the library's private code, so they have a copy of their own.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(fuzzer|fuzz_test)\\.cc$")
add_library(fuzz_targets OBJECT ${sources}
  ${PROJECT_SOURCE_DIR}/core/formats/checksum.cc ${PROJECT_SOURCE_DIR}/core/formats/table.cc)
target_link_libraries(fuzz_targets PUBLIC
  test_support protobuf::libprotobuf ZLIB::ZLIB
  ${MILLSTREAM_ISAL_LIBRARY} ${MILLSTREAM_LEVELDB_LIBRARY})
target_compile_definitions(fuzz_targets PRIVATE EXAMPLES="${PROJECT_SOURCE_DIR}/docs/examples")

if(CMAKE_CXX_FLAGS MATCHES fuzzer-no-link)
  # The time and the coverage that matter are the library's.
  target_compile_options(fuzz_targets PRIVATE -O1 -fno-sanitize=fuzzer-no-link,undefined)
  add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_library(fuzzer OBJECT fuzzer.cc)  # Compiled and linted, though there is no libFuzzer to link.
endif()
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_libraries(fuzz_fuzz_test PRIVATE fuzz_targets)
