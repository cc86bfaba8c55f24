# Language, warnings, sanitizers, ccache and where the build leaves its products.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# The build tree has the shape of an installation, so programs find their files the same way in both.
set(WHERRY_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(WHERRY_LIB_DIR ${PROJECT_BINARY_DIR}/lib)
set(WHERRY_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/libexec/wherry)
set(WHERRY_SHARE_DIR ${PROJECT_BINARY_DIR}/share/wherry)

option(WHERRY_WERROR "Treat compiler warnings as errors" ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare
                    $<$<BOOL:${WHERRY_WERROR}>:-Werror>)

set(WHERRY_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")
if(WHERRY_SANITIZE)
  add_compile_options(-fsanitize=${WHERRY_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${WHERRY_SANITIZE})
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=lld WHERRY_HAVE_LLD)
  if(WHERRY_HAVE_LLD)
    add_link_options(-fuse-ld=lld)
  endif()
endif()

find_program(WHERRY_CCACHE ccache)
if(WHERRY_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      ${WHERRY_CCACHE})
endif()
