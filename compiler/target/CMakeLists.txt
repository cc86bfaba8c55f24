wherry_library(target
  SOURCES aarch64.cpp arm.cpp board.cpp c.cpp describe.cpp feature_set.cpp gpu.cpp
          gpu_family.cpp hexagon.cpp presets.cpp riscv.cpp spec.cpp target.cpp wasm.cpp x86.cpp
  LINKS wherry_base wherry_llvm)
target_compile_options(wherry_target PRIVATE $<$<CONFIG:Release>:-O1>)
add_dependencies(wherry_target wherry_boards)
wherry_precompile(wherry_target)
