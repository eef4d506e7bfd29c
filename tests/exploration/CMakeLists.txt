# Checking a schedule costs as much as running it, so this part of the tests is optimised.
file(GLOB parts CONFIGURE_DEPENDS *.cc)
list(FILTER parts EXCLUDE REGEX "_test\\.cc$")
add_library(exploration STATIC ${parts})
target_compile_options(exploration PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
target_link_libraries(exploration PUBLIC millstream absl::flags absl::flags_parse)
