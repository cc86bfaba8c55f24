# Clang 22 rebuilds a file against the precompiled MLIR headers six times as fast as GCC 12, so it
# is the default wherever it is installed and the user has named no other compiler. Under pip, CXX is
# only the compiler that built Python.
if(NOT CMAKE_CXX_COMPILER AND NOT CMAKE_TOOLCHAIN_FILE AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  find_program(WHERRY_DEFAULT_CC clang-22)
  find_program(WHERRY_DEFAULT_CXX clang++-22)
  if(WHERRY_DEFAULT_CC AND WHERRY_DEFAULT_CXX)
    set(CMAKE_C_COMPILER ${WHERRY_DEFAULT_CC})
    set(CMAKE_CXX_COMPILER ${WHERRY_DEFAULT_CXX})
  endif()
endif()
