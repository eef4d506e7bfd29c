# CPack runs this on the staged files. Its own call of dpkg-shlibdeps would make every plug-in's
# libraries a hard dependency. Here MPI is recommended, and CUDA, which has no one package, is not
# named: without them the plug-ins are merely never loaded.
set(staged ${CPACK_TEMPORARY_DIRECTORY})
file(GLOB_RECURSE required ${staged}/*/millstream ${staged}/*/libmillstream*.so*)
set(recommended ${required})
list(FILTER required EXCLUDE REGEX "_(cuda|mpi)\\.so$")
list(FILTER recommended INCLUDE REGEX "_mpi\\.so$")

# dpkg-shlibdeps wants to run in a source package.
set(source ${CPACK_TOPLEVEL_DIRECTORY}/source)
file(WRITE ${source}/debian/control "")
file(WRITE ${source}/debian/shlibs.local "libmillstream ${CPACK_MILLSTREAM_SOVERSION} millstream\n")
file(MAKE_DIRECTORY ${staged}/DEBIAN)
execute_process(
  COMMAND dpkg-shlibdeps -O -xmillstream -dDepends ${required} -dRecommends ${recommended}
  WORKING_DIRECTORY ${source} OUTPUT_VARIABLE fields COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${staged}/DEBIAN)

string(REGEX MATCH "Depends=([^\n]*)" _ ${fields})
set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}, libabsl-dev")  # The headers include Abseil's.
if(fields MATCHES "Recommends=([^\n]*)")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ${CMAKE_MATCH_1})
endif()
