wherry_mlir_library(memory
  SOURCES arena.cpp footprint.cpp layout.cpp place.cpp
  LINKS wherry_rewrite wherry_target)
