cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES CXX)

find_package(Wherry REQUIRED)

add_executable(classify classify.cpp)
target_compile_features(classify PRIVATE cxx_std_20)
target_link_libraries(classify PRIVATE Wherry::runtime)
