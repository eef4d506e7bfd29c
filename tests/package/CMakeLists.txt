# Each test uses Millstream from outside, in one of the ways that docs/install.md gives.
foreach(way headers find_package pkg_config add_subdirectory fetch_content deb)
  add_test(NAME package_${way} COMMAND ${CMAKE_COMMAND} -E env
    SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR} LIBDIR=${CMAKE_INSTALL_LIBDIR}
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} ONEDNN=$<BOOL:${MILLSTREAM_ONEDNN}>
    ${CMAKE_CURRENT_SOURCE_DIR}/consume.sh ${way})
  set_tests_properties(package_${way} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900)
endforeach()
