# Joins the replay page's files into one C++ string literal, which ../page.cc includes. Editing any
# of them makes the next build do it again.
function(millstream_embed_page output)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/*.js)  # Only declarations, so any order will do.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    ${folder}/page.html ${folder}/page.css ${scripts})
  set(script "")
  foreach(file ${scripts})
    file(READ ${file} part)
    string(APPEND script "${part}")
  endforeach()
  file(READ ${folder}/page.css style)
  file(READ ${folder}/page.html page)
  string(REPLACE "{{style}}" "${style}" page "${page}")
  string(REPLACE "{{script}}" "${script}" page "${page}")
  file(CONFIGURE OUTPUT ${output} CONTENT "R\"page(@page@)page\"\n" @ONLY)
endfunction()
