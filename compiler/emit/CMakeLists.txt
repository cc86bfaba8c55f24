wherry_mlir_library(emit
  SOURCES alignment.cpp approximate.cpp convert.cpp emitter.cpp functions.cpp
          hvx_memory.cpp index.cpp integers.cpp integers_hvx.cpp
          integers_cortex_m.cpp integers_neon.cpp integers_x86.cpp lanes.cpp outline.cpp pointer.cpp
          sums.cpp vector.cpp
  LINKS wherry_graph wherry_target)
