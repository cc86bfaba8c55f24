wherry_mlir_library(emit
  SOURCES approximate.cpp convert.cpp emitter.cpp functions.cpp index.cpp integers.cpp outline.cpp pointer.cpp vector.cpp
  LINKS wherry_graph wherry_target)
