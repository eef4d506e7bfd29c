# It links none of Millstream's libraries, whose Protobuf would clash with TensorFlow's.
add_executable(millstream_timer main.cc library.cc)
set_target_properties(millstream_timer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:millstream>)
target_include_directories(millstream_timer PRIVATE ${MILLSTREAM_INCLUDE_DIR})
target_link_libraries(millstream_timer PRIVATE
  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(millstream_cli millstream_timer millstream_tf)
target_link_libraries(millstream_cli PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(millstream_cli PRIVATE
  MILLSTREAM_C_LIBRARY="$<TARGET_SONAME_FILE_NAME:millstream_tf>")
