wherry_graph_library(gpu
  SOURCES arithmetic.cpp attention.cpp contraction.cpp factors.cpp general.cpp kernel.cpp
          offload.cpp product_tiling.cpp products.cpp rows.cpp teams.cpp tiling.cpp window.cpp
  LINKS wherry_backend_gpu wherry_kernels)
