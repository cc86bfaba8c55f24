# The one header that the compiler and the runtime share.
add_library(wherry_abi INTERFACE)
target_include_directories(wherry_abi INTERFACE include)
