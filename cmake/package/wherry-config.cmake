# An installed Wherry, for any target that it has a runtime for. This works out what the build is
# for, has `wherry sdk` write that target's SDK into the build folder, and loads it: see
# WherryConfig.cmake there for what it defines. WHERRY_TARGET, as for -t, overrides the guess.

get_filename_component(_wherry_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(WHERRY_COMMAND "${_wherry_prefix}/bin/wherry")

include("${CMAKE_CURRENT_LIST_DIR}/GuessTarget.cmake")
wherry_guess_target(_wherry_target)
set(_wherry_sdk "${CMAKE_BINARY_DIR}/wherry-sdk")
set(_wherry_failed TRUE)
set(_wherry_log "Cannot tell what ${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR} is to Wherry.\n")
if(_wherry_target)
  execute_process(COMMAND "${WHERRY_COMMAND}" sdk -t "${_wherry_target}" -o "${_wherry_sdk}.new"
                  RESULT_VARIABLE _wherry_failed ERROR_VARIABLE _wherry_log OUTPUT_QUIET)
endif()
if(_wherry_failed)
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE
      "${_wherry_log}Set WHERRY_TARGET to one of those that `wherry targets` lists.")
  return()
endif()

# Files that are the same keep their times, so that configuring again rebuilds nothing.
file(GLOB_RECURSE _wherry_files RELATIVE "${_wherry_sdk}.new" "${_wherry_sdk}.new/*")
foreach(_wherry_file IN LISTS _wherry_files)
  set(_wherry_new "${_wherry_sdk}.new/${_wherry_file}")
  set(_wherry_old "${_wherry_sdk}/${_wherry_file}")
  set(_wherry_old_hash "")
  if(EXISTS "${_wherry_old}")
    file(SHA256 "${_wherry_old}" _wherry_old_hash)
  endif()
  file(SHA256 "${_wherry_new}" _wherry_new_hash)
  if(NOT _wherry_new_hash STREQUAL _wherry_old_hash)
    get_filename_component(_wherry_folder "${_wherry_old}" DIRECTORY)
    file(MAKE_DIRECTORY "${_wherry_folder}")
    file(RENAME "${_wherry_new}" "${_wherry_old}")
  endif()
endforeach()
file(REMOVE_RECURSE "${_wherry_sdk}.new")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${WHERRY_COMMAND}")
include("${_wherry_sdk}/lib/cmake/Wherry/WherryConfig.cmake")
