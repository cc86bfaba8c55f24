wherry_mlir_library(kernels
  SOURCES choices.cpp custom.cpp epilogue.cpp generate.cpp hvx_maps.cpp kernel.cpp lines.cpp map.cpp
          movement.cpp reduce.cpp rows.cpp sequential.cpp view.cpp weight_pool.cpp window.cpp
          entry/entry.cpp entry/entry_function.cpp entry/offload.cpp entry/plan.cpp entry/run.cpp
          products/attention.cpp products/contraction.cpp products/convolution.cpp products/dot.cpp
          products/hvx_micro_kernel.cpp products/integer_micro_kernel.cpp products/matmul.cpp
          products/micro_kernel.cpp products/scaled_matmul.cpp products/winograd.cpp
  LINKS wherry_emit wherry_memory)
