# `cpack` makes one .deb of the runtime and development components.
set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
  ${PROJECT_BINARY_DIR} millstream runtime / ${PROJECT_BINARY_DIR} millstream development /)
set(CPACK_PACKAGE_CONTACT "The Millstream project")
set(CPACK_PACKAGE_DESCRIPTION
  "The millstream command, the C++ library with its headers, and libmillstream_tf,\n"
  "which stands in for TensorFlow's C library.")
list(JOIN CPACK_PACKAGE_DESCRIPTION "" CPACK_PACKAGE_DESCRIPTION)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/deb_dependencies.cmake)
get_target_property(CPACK_MILLSTREAM_SOVERSION millstream SOVERSION)
include(CPack)
