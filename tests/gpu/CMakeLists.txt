add_library(gpu_double SHARED double.cpp double_memory.cpp unkind_opencl.cpp unkind_spirv.cpp)
target_include_directories(gpu_double PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime/include)
target_include_directories(gpu_double SYSTEM PRIVATE
  ${WHERRY_DLPACK_DIR} ${WHERRY_VULKAN_DIR} ${WHERRY_OPENCL_DIR})
target_compile_options(gpu_double PRIVATE -O0)
set_source_files_properties(double_memory.cpp PROPERTIES COMPILE_OPTIONS -O1)
target_link_libraries(gpu_double PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(gpu_double PROPERTIES CXX_VISIBILITY_PRESET default)

# test_drivers.py compiles its modules and runs it.
add_executable(gpu_conformance conformance.cpp)
target_include_directories(gpu_conformance PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(gpu_conformance PRIVATE DOUBLE_LIBRARY="$<TARGET_FILE:gpu_double>")
target_compile_options(gpu_conformance PRIVATE -O0)
target_link_libraries(gpu_conformance PRIVATE gpu_double wherry_runtime GTest::gmock GTest::gtest_main)
# The runtime's only sources of memory: platform::allocatePages, allocateSmallPages and freePages.
target_link_options(gpu_conformance PRIVATE
  LINKER:--wrap=_ZN6wherry8platform13allocatePagesEm,--wrap=_ZN6wherry8platform9freePagesEPvm
  LINKER:--wrap=_ZN6wherry8platform18allocateSmallPagesEm)
# And its clock.
target_link_options(gpu_conformance PRIVATE LINKER:--wrap=_ZN6wherry8platform11nanosecondsEv)

wherry_unit_test(gpu SOURCES disk_cache_test.cpp LINKS wherry_runtime)

# For test_real_compiler.py.
find_package(Vulkan REQUIRED)
add_executable(gpu_compile_kernels compile_kernels.c)
target_link_libraries(gpu_compile_kernels PRIVATE Vulkan::Vulkan)
