# Run while installing: copies the shared libraries that the programs in `build` need to lib/wherry/,
# and the licences of all that is copied or linked in to share/doc/wherry/third-party/.
cmake_policy(VERSION 3.25)
file(GLOB candidates LIST_DIRECTORIES FALSE ${build}/bin/* ${build}/libexec/wherry/*)
list(FILTER candidates EXCLUDE REGEX "/wherry-opt$")
set(programs "")
foreach(candidate IN LISTS candidates)
  file(READ ${candidate} magic LIMIT 4 HEX)
  if(magic STREQUAL "7f454c46")
    list(APPEND programs ${candidate})
  endif()
endforeach()
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  if(name MATCHES "^lib(LLVM|MLIR)")
    message(FATAL_ERROR "A program still needs ${library}")
  endif()
  file(REAL_PATH ${library} real)
  file(INSTALL ${real} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/wherry RENAME ${name})
endforeach()
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/rename_libraries.sh
                        $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX} COMMAND_ERROR_IS_FATAL ANY)

find_program(dpkg dpkg-query)
if(NOT dpkg)
  message(WARNING "This is not Debian, so the licences of the libraries are yours to add.")
  return()
endif()
# Every library that the build asks for by name, and then what those brought.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../scripts/packages/debian-build.txt packages
     REGEX "^(lib|llvm|nlohmann|opencl|spirv|flatbuffers)")
list(FILTER packages EXCLUDE REGEX "gtest|gmock")
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  execute_process(COMMAND ${dpkg} --search "*/${name}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  list(APPEND packages ${owner})
endforeach()
list(REMOVE_DUPLICATES packages)
foreach(package IN LISTS packages)
  file(REAL_PATH /usr/share/doc/${package}/copyright licence)
  if(EXISTS ${licence})
    file(INSTALL ${licence} DESTINATION ${CMAKE_INSTALL_PREFIX}/share/doc/wherry/third-party
         RENAME ${package}.txt)
  endif()
endforeach()
