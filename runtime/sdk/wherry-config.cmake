# For those who spell it find_package(wherry).
include("${CMAKE_CURRENT_LIST_DIR}/WherryConfig.cmake")
