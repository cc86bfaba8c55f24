# These loop over tensors, and are worth the time that it takes to vectorise them.
set(numerical histogram.cpp judge.cpp matrix.cpp moments.cpp reference.cpp rounding.cpp smoothing.cpp)
wherry_library(quantize
  SOURCES ${numerical} calibrate.cpp draft.cpp equalize.cpp menu.cpp normalization.cpp plan.cpp
          prices.cpp probe.cpp quantize.cpp roles.cpp samples.cpp search.cpp simplify.cpp summary.cpp
          tables.cpp upgrade.cpp watch.cpp write.cpp
  LINKS wherry_driver wherry_io wherry_onnx_schema wherry_remote wherry_rounding)
target_compile_options(wherry_quantize PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(${numerical} PROPERTIES
  COMPILE_OPTIONS $<$<CONFIG:Release>:-O2> SKIP_PRECOMPILE_HEADERS ON)
wherry_precompile(wherry_quantize)
