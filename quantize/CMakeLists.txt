wherry_library(quantize
  SOURCES draft.cpp measure.cpp plan.cpp quantize.cpp simplify.cpp upgrade.cpp write_qdq.cpp
  LINKS wherry_driver wherry_io wherry_onnx_schema wherry_remote)
target_compile_options(wherry_quantize PRIVATE $<$<CONFIG:Release>:-O1>)
wherry_precompile(wherry_quantize)
