include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native WHERRY_HAVE_MARCH_NATIVE)

add_executable(fma_peak fma_peak.cpp)
target_compile_options(fma_peak PRIVATE -O2 -ffp-contract=fast
  $<$<BOOL:${WHERRY_HAVE_MARCH_NATIVE}>:-march=native>)
