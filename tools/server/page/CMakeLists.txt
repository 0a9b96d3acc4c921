# qwenrt_page, which holds this folder's files and the libraries that Debian packages for them.
set(QWENRT_PAGE_LIBRARIES /usr/share CACHE PATH "Where Debian's packages of the chat page's libraries are unpacked")

set(names index.html icon.svg layout.css messages.css code.js composer.js dom.js files.js formula.js log.js main.js
  markdown.js messages.js patch.js prose.js server.js settings.js sidebar.js source.js store.js strings.js turn.js)
list(TRANSFORM names PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)

set(packages libjs-marked node-dompurify libjs-katex libjs-highlight.js)
set(library_names marked.js purify.js katex.js mhchem.js katex.css highlight.js)
set(libraries javascript/marked/marked.min.js nodejs/dompurify/dist/purify.min.js javascript/katex/katex.min.js
  javascript/katex/contrib/mhchem.js javascript/katex/katex.min.css javascript/highlight.js/highlight.min.js)
list(TRANSFORM packages REPLACE ".+" "doc/\\0/copyright" OUTPUT_VARIABLE licenses)
list(APPEND licenses common-licenses/Apache-2.0)  # DOMPurify's, which its copyright file only names

set(missing "")
foreach(path IN LISTS libraries licenses)
  if(NOT EXISTS ${QWENRT_PAGE_LIBRARIES}/${path})
    set(missing ${QWENRT_PAGE_LIBRARIES}/${path})
    break()
  endif()
endforeach()

set(license_file "")
if(missing)
  list(JOIN packages " " packages)
  message(WARNING "The chat page will show answers as plain text, since there is no ${missing}. "
    "For Markdown and formulas, install ${packages} and run CMake again; see docs/building.md.")
else()
  set(license_file ${CMAKE_CURRENT_BINARY_DIR}/chat-page-LICENSE)
  set(license_text "")
  foreach(path IN LISTS licenses)
    file(READ ${QWENRT_PAGE_LIBRARIES}/${path} text)
    string(APPEND license_text "==== ${path}\n\n${text}\n")
  endforeach()
  file(CONFIGURE OUTPUT ${license_file} CONTENT "@license_text@" @ONLY)

  set(katex ${QWENRT_PAGE_LIBRARIES}/javascript/katex)
  file(GLOB fonts RELATIVE ${katex} ${katex}/fonts/*.woff2)
  list(TRANSFORM fonts PREPEND ${katex}/ OUTPUT_VARIABLE font_paths)
  list(TRANSFORM libraries PREPEND ${QWENRT_PAGE_LIBRARIES}/)
  list(APPEND names ${library_names} ${fonts} licenses.txt)
  list(APPEND paths ${libraries} ${font_paths} ${license_file})
endif()

add_custom_command(OUTPUT page_files.cpp DEPENDS embed.cmake ${paths} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.cpp "-DNAMES=${names}" "-DPATHS=${paths}"
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
add_library(qwenrt_page STATIC page_files.cpp)
set_target_properties(qwenrt_page PROPERTIES UNITY_BUILD OFF LICENSE_FILE "${license_file}")
target_include_directories(qwenrt_page PRIVATE ${PROJECT_SOURCE_DIR}/tools)
