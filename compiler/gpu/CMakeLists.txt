wherry_graph_library(gpu
  SOURCES arithmetic.cpp attention.cpp contraction.cpp dots.cpp emulate_float64.cpp
          emulate_int64.cpp factors.cpp fit_layers.cpp general.cpp halves.cpp kernel.cpp
          matrices.cpp move_measures.cpp offload.cpp product_tiling.cpp products.cpp rows.cpp
          scatter.cpp split_weights.cpp teams.cpp top.cpp whole_words.cpp window.cpp winograd.cpp
  LINKS wherry_backend_gpu wherry_kernels)
