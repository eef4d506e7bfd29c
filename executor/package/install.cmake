# The rules for `cmake --install`, in two components: runtime (the libraries, the plug-ins and the
# command) and development (the headers, and the files for find_package and pkg-config).
# The installed tree holds no path to itself, so it can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Sets `result` to the way from the folder `from` to `to`. Both may be relative to the prefix.
function(millstream_relative_path result from to)
  cmake_path(ABSOLUTE_PATH from BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(ABSOLUTE_PATH to BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
  cmake_path(RELATIVE_PATH to BASE_DIRECTORY ${from} OUTPUT_VARIABLE ${result})
  return(PROPAGATE ${result})
endfunction()

millstream_relative_path(bin_to_lib ${CMAKE_INSTALL_BINDIR} ${CMAKE_INSTALL_LIBDIR})
set_property(TARGET millstream_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_property(TARGET millstream_tf ${plug_ins} APPEND PROPERTY INSTALL_RPATH $ORIGIN)
# For dependencies outside the loader's own folders, such as conda's and the CUDA Toolkit's.
set_property(TARGET millstream millstream_tf millstream_cli ${plug_ins}
  PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)

set_property(TARGET millstream_tf PROPERTY EXPORT_NAME tf)
install(TARGETS millstream millstream_tf EXPORT millstream-targets
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS millstream_cli ${plug_ins}
  RUNTIME COMPONENT runtime
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
install(TARGETS millstream_timer RUNTIME DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)

# In these folders a header is public if it opens namespace millstream itself, whose names the
# library exports. Of ops/, only what binds and registers ops is public.
file(GLOB candidates CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  core/*.h core/*/*.h resources/*.h resources/*/*.h devices/cpu/*.h executor/*.h executor/*/*.h)
list(FILTER candidates EXCLUDE REGEX "^executor/(c_api|cli|python)/")
set(headers executor/c_api/c_api.h ops/dataset_binding.h ops/resource_binding.h ops/standard_ops.h)
foreach(header ${candidates})
  file(STRINGS ${header} opens_public_namespace REGEX "^namespace millstream {")
  if(opens_public_namespace)
    list(APPEND headers ${header})
  endif()
endforeach()
# What a custom GPU kernel needs.
file(GLOB stream_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} devices/stream/*.h)
foreach(header ${headers} ${stream_headers})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header}
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/millstream/${folder} COMPONENT development)
endforeach()

set(staged ${PROJECT_BINARY_DIR}/package)
set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/millstream)
configure_file(${CMAKE_CURRENT_LIST_DIR}/millstream-config.cmake.in
  ${staged}/millstream-config.cmake @ONLY)
write_basic_package_version_file(${staged}/millstream-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${staged}/millstream-config.cmake ${staged}/millstream-config-version.cmake
  DESTINATION ${cmake_folder} COMPONENT development)
install(EXPORT millstream-targets NAMESPACE millstream::
  DESTINATION ${cmake_folder} COMPONENT development)

millstream_relative_path(lib_to_include ${CMAKE_INSTALL_LIBDIR} ${CMAKE_INSTALL_INCLUDEDIR})
foreach(module millstream millstream_tf)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${module}.pc.in ${staged}/${module}.pc @ONLY)
  install(FILES ${staged}/${module}.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
endforeach()
