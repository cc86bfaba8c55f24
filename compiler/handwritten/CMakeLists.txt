wherry_graph_library(handwritten SOURCES handwritten.cpp lower.cpp trial.cpp
  LINKS wherry_import wherry_kernels wherry_backend_cpu)
