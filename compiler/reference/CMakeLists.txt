wherry_graph_library(reference
  SOURCES attention.cpp elementwise.cpp estimate.cpp evaluate.cpp interpreter.cpp movement.cpp products.cpp
          reductions.cpp
  LINKS wherry_graph)
# `check` spends its time in these loops.
set_source_files_properties(products.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
