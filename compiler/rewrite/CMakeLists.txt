wherry_mlir_library(rewrite
  SOURCES builder.cpp builder_broadcast.cpp builder_control.cpp builder_views.cpp
          fold_constants.cpp fold_padding.cpp fold_scales.cpp fuse.cpp
          hoist_maps.cpp lower_rescales.cpp narrow_products.cpp ranges.cpp
          repeat_widenings.cpp store_as_halves.cpp stored_as.cpp pad_narrow_inputs.cpp
  LINKS wherry_reference wherry_target)
