wherry_graph_library(gpu
  SOURCES arithmetic.cpp attention.cpp contraction.cpp general.cpp kernel.cpp offload.cpp
          products.cpp rows.cpp tiling.cpp window.cpp
          teams.cpp
  LINKS wherry_backend_gpu wherry_kernels)
