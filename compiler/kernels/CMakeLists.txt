wherry_mlir_library(kernels
  SOURCES attention.cpp choices.cpp contraction.cpp convolution.cpp custom.cpp dot.cpp entry.cpp
          entry_function.cpp epilogue.cpp generate.cpp hvx_maps.cpp hvx_micro_kernel.cpp
          integer_micro_kernel.cpp kernel.cpp lines.cpp map.cpp matmul.cpp micro_kernel.cpp
          movement.cpp offload.cpp plan.cpp reduce.cpp rows.cpp run.cpp scaled_matmul.cpp
          sequential.cpp view.cpp weight_pool.cpp window.cpp winograd.cpp
  LINKS wherry_emit wherry_memory)
