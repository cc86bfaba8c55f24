wherry_mlir_library(reference
  SOURCES elementwise.cpp evaluate.cpp interpreter.cpp movement.cpp products.cpp reductions.cpp
  LINKS wherry_graph)
