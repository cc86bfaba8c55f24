cmake_minimum_required(VERSION 3.16)
project(chat LANGUAGES CXX)

find_package(Wherry REQUIRED)

add_executable(chat chat.cpp)
target_compile_features(chat PRIVATE cxx_std_20)
target_link_libraries(chat PRIVATE Wherry::chat Wherry::runtime)
