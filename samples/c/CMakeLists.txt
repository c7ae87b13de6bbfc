cmake_minimum_required(VERSION 3.20)
project(name_faces LANGUAGES C)

find_package(edgeface REQUIRED)
add_executable(name_faces name_faces.c)
target_link_libraries(name_faces PRIVATE edgeface::edgeface)
