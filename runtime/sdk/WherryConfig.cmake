# Wherry's SDK for one target, which WherryTarget.cmake names.
#
#   Wherry::runtime          the static runtime, with <wherry/runtime.h> and <wherry/runtime.hpp>
#   Wherry::runtime_shared   the same as libwherry_runtime.so
#   wherry_add_model(NAME MODEL [OPTIONS...])
#       compiles MODEL for this target whenever it changes, passing OPTIONS to `wherry compile`
#
# On bare metal a model needs no runtime, so there is only the function.

include("${CMAKE_CURRENT_LIST_DIR}/WherryTarget.cmake")
get_filename_component(_wherry_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

# Refuse another architecture here, where the cure can be named, and not in the linker.
set(_wherry_cpu "${CMAKE_SYSTEM_PROCESSOR}")
if(ANDROID_ABI)
  set(_wherry_cpu "${ANDROID_ABI}")
endif()
string(TOLOWER "${_wherry_cpu}" _wherry_cpu)
set(_wherry_arch "${Wherry_ARCH}")
if(_wherry_cpu MATCHES "^(x86_64|amd64)")
  set(_wherry_arch x86-64)
elseif(_wherry_cpu MATCHES "^(x86|i.86)$")
  set(_wherry_arch x86)
elseif(_wherry_cpu MATCHES "^(arm|aarch64|cortex)" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(_wherry_arch aarch64)
elseif(_wherry_cpu MATCHES "^(arm|aarch64|cortex)")
  set(_wherry_arch arm)
elseif(_wherry_cpu MATCHES "^riscv" AND CMAKE_SIZEOF_VOID_P)
  math(EXPR _wherry_bits "8 * ${CMAKE_SIZEOF_VOID_P}")
  set(_wherry_arch riscv${_wherry_bits})
endif()
if(NOT _wherry_arch STREQUAL Wherry_ARCH)
  set(Wherry_FOUND FALSE)
  string(CONCAT Wherry_NOT_FOUND_MESSAGE
    "The SDK in ${_wherry_root} is for ${Wherry_TARGET}, and this build is for ${_wherry_arch}. "
    "Write one for it with `wherry sdk -t TARGET -o DIR`; `wherry targets` lists the targets.")
  return()
endif()

if(NOT Wherry_SYSTEM STREQUAL "none" AND NOT TARGET Wherry::runtime)
  add_library(Wherry::runtime STATIC IMPORTED)
  add_library(Wherry::runtime_shared SHARED IMPORTED)
  set_target_properties(Wherry::runtime Wherry::runtime_shared PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_wherry_root}/include")
  set_target_properties(Wherry::runtime PROPERTIES
    IMPORTED_LOCATION "${_wherry_root}/lib/libwherry_runtime.a")
  set_target_properties(Wherry::runtime_shared PROPERTIES
    IMPORTED_LOCATION "${_wherry_root}/lib/libwherry_runtime.so"
    IMPORTED_SONAME libwherry_runtime.so)
  if(Wherry_SYSTEM STREQUAL "linux")
    set_target_properties(Wherry::runtime PROPERTIES INTERFACE_LINK_LIBRARIES "pthread;dl")
  endif()
endif()

# With an operating system, the target NAME makes NAME.so in the current build folder. On bare metal
# it is a library to link, which brings NAME.h.
function(wherry_add_model name model)
  find_program(WHERRY_COMMAND wherry NO_CMAKE_FIND_ROOT_PATH)
  if(NOT WHERRY_COMMAND)
    message(FATAL_ERROR "Cannot find the wherry command. Put it on PATH, or set WHERRY_COMMAND.")
  endif()
  get_filename_component(model "${model}" ABSOLUTE)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  set(compile "${WHERRY_COMMAND}" compile "${model}" -t "${Wherry_TARGET}" ${ARGN} -o)
  if(Wherry_SYSTEM STREQUAL "none")
    add_custom_command(OUTPUT "${stem}.a" "${stem}.h" COMMAND ${compile} "${stem}.a"
                       DEPENDS "${model}" VERBATIM)
    add_custom_target(${name}_compiled ALL DEPENDS "${stem}.a")
    add_library(${name} STATIC IMPORTED GLOBAL)
    set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${stem}.a"
      INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}")
    add_dependencies(${name} ${name}_compiled)
  else()
    add_custom_command(OUTPUT "${stem}.so" COMMAND ${compile} "${stem}.so"
                       DEPENDS "${model}" VERBATIM)
    add_custom_target(${name} ALL DEPENDS "${stem}.so")
  endif()
endfunction()
