# WHERRY_SELF_CONTAINED makes an installation that needs only glibc and libstdc++, as the wheel is.
# It changes links and no compile, so that ccache serves it every object of an ordinary build.
option(WHERRY_SELF_CONTAINED "Link LLVM statically, and install the other libraries beside us" OFF)
if(NOT WHERRY_SELF_CONTAINED)
  return()
endif()

# A Python process may have another OpenSSL of the same name, which ours must not stand in for.
set(OPENSSL_USE_STATIC_LIBS ON)
add_link_options(LINKER:--strip-all LINKER:--gc-sections LINKER:--as-needed)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_INSTALL_RPATH $ORIGIN/lib/wherry $ORIGIN/../lib/wherry $ORIGIN/../../lib/wherry)

# Has the imported shared library `target` stand for a group of archives. LLVM's own static targets
# will not do, as a distribution's all link its libLLVM.so.
function(wherry_link_archives target pattern)
  file(GLOB archives ${LLVM_LIBRARY_DIR}/${pattern})
  if(NOT archives)
    message(FATAL_ERROR "WHERRY_SELF_CONTAINED needs ${LLVM_LIBRARY_DIR}/${pattern}")
  endif()
  list(FILTER archives EXCLUDE REGEX "Test|CAPI|TblgenLib")
  list(JOIN archives "\"\n\"" lines)
  set(script ${PROJECT_BINARY_DIR}/static/lib${target}.so)
  file(CONFIGURE OUTPUT ${script} CONTENT "GROUP(\"${lines}\"\n${ARGN})\n")
  get_target_property(configurations ${target} IMPORTED_CONFIGURATIONS)
  foreach(configuration IN LISTS configurations)
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION_${configuration} ${script})
  endforeach()
endfunction()

# Called in the folder that imports them, once all that it has to do is done.
function(wherry_link_llvm_statically)
  wherry_link_archives(LLVM libLLVM*.a "-lz -lzstd")
  wherry_link_archives(MLIR libMLIR*.a)
  set_target_properties(wherry-opt PROPERTIES EXCLUDE_FROM_ALL ON)
endfunction()

function(wherry_make_self_contained)
  install(CODE "set(build \"${PROJECT_BINARY_DIR}\")")
  install(SCRIPT ${PROJECT_SOURCE_DIR}/cmake/InstallLibraries.cmake)
endfunction()
