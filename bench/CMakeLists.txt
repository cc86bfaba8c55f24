include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native WHERRY_HAVE_MARCH_NATIVE)
# Left to itself, a compiler splits AVX-512 vectors in two on Intel's CPUs.
check_cxx_compiler_flag(-mprefer-vector-width=512 WHERRY_HAVE_VECTOR_WIDTH)

add_executable(fma_peak fma_peak.cpp)
target_compile_options(fma_peak PRIVATE -O2 -ffp-contract=fast
  $<$<BOOL:${WHERRY_HAVE_MARCH_NATIVE}>:-march=native>
  $<$<BOOL:${WHERRY_HAVE_VECTOR_WIDTH}>:-mprefer-vector-width=512>)

find_package(Threads REQUIRED)
add_executable(read_peak read_peak.cpp)
target_compile_options(read_peak PRIVATE -O2)
target_link_libraries(read_peak PRIVATE Threads::Threads)

add_executable(gpu_peak gpu_peak.cpp)
target_link_libraries(gpu_peak PRIVATE wherry_runtime)
