find_package(GTest REQUIRED)

add_subdirectory(base)
add_subdirectory(io)
add_subdirectory(runtime)
add_subdirectory(link)
add_subdirectory(target)
add_subdirectory(remote)
