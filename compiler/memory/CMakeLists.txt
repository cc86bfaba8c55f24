wherry_mlir_library(memory
  SOURCES arena.cpp bands.cpp bands_rewrite.cpp fit.cpp footprint.cpp in_place.cpp layout.cpp
          order.cpp place.cpp steps.cpp
  LINKS wherry_rewrite wherry_target)
