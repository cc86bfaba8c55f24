wherry_unit_test(routines SOURCES routines_test.cpp)
# Tens of millions of cases want the optimiser, but the expected values must not be fused by it.
target_compile_options(routines_test PRIVATE -O1 -ffp-contract=off)

wherry_mlir_library(link_program_main SOURCES link_program.cpp LINKS wherry_link)
add_executable(link_program ${PROJECT_BINARY_DIR}/compiler/precompiled.cpp)
target_link_libraries(link_program PRIVATE wherry_link_program_main)
