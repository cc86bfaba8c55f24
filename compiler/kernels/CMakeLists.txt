wherry_mlir_library(kernels
  SOURCES contraction.cpp convolution.cpp entry.cpp entry_function.cpp epilogue.cpp generate.cpp
          kernel.cpp map.cpp matmul.cpp micro_kernel.cpp movement.cpp offload.cpp plan.cpp reduce.cpp rows.cpp
          run.cpp sequential.cpp view.cpp weight_pool.cpp window.cpp winograd.cpp
  LINKS wherry_emit wherry_memory)

target_sources(wherry_kernels PRIVATE scaled_matmul.cpp)
