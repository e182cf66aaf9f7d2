cmake_minimum_required(VERSION 3.13)
project(probe C)

find_package(gdnn 999 QUIET)
if(gdnn_FOUND)
  message(FATAL_ERROR "gdnn ${gdnn_VERSION} claims to serve version 999")
endif()
find_package(gdnn 1.0 REQUIRED)

add_executable(shared probe.c)
target_link_libraries(shared gdnn::gdnn)
add_executable(static probe.c)
target_link_libraries(static gdnn::static)
