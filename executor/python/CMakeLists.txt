# The Python package. In the build tree it is python/millstream; pyproject.toml makes the wheel.
option(MILLSTREAM_PYTHON "Build the Python package if Python, nanobind and NumPy are found"
  ${PROJECT_IS_TOP_LEVEL})
if(NOT MILLSTREAM_PYTHON)
  return()
endif()

if(NOT DEFINED Python_EXECUTABLE AND EXISTS ${PROJECT_BINARY_DIR}/venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/venv/bin/python)  # Where ./dev installs them.
endif()
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module NumPy)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 3 CONFIG QUIET)
endif()
if(NOT nanobind_FOUND OR Python_NumPy_VERSION VERSION_LESS 2)
  set(needs "Python 3.11 with its headers (Debian's package python3-dev), nanobind 3 and NumPy 2")
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs ${needs}.")
  endif()
  message(STATUS "Leaving out the Python package, which needs ${needs}")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/millstream)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(millstream_python_core NOMINSIZE NOSTRIP PROTECT_STACK NB_SUPPRESS_WARNINGS
  NB_DOMAIN millstream ${sources})
set_target_properties(millstream_python_core PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH $ORIGIN/lib INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(millstream_python_core PRIVATE millstream absl::synchronization Python::NumPy)
# An RPATH, unlike a RUNPATH, leaves the interpreter's own in force. Conda's then loads its own
# libstdc++, and not the system's, which is too old for a TensorFlow that is imported later.
target_link_options(millstream_python_core PRIVATE LINKER:--disable-new-dtags)
set_source_files_properties(arrays.cc PROPERTIES COMPILE_DEFINITIONS
  NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION)
set_source_files_properties(module.cc PROPERTIES COMPILE_DEFINITIONS
  MILLSTREAM_VERSION="${PROJECT_VERSION}")

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS millstream/*.py millstream/py.typed)
foreach(module ${modules})
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${package}/bin SYMBOLIC)

# The stubs are generated from the module, so they cannot disagree with it.
nanobind_add_stub(millstream_python MODULE millstream._core OUTPUT ${package}/_core.pyi
  PYTHON_PATH ${PROJECT_BINARY_DIR}/python PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stubs.pattern
  DEPENDS millstream_python_core)
add_dependencies(millstream_python millstream_runtime)

if(SKBUILD)
  install(TARGETS millstream_python_core LIBRARY DESTINATION millstream COMPONENT runtime)
  install(FILES ${package}/_core.pyi DESTINATION millstream COMPONENT runtime)
endif()
