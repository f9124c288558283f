add_executable(stockade src/app/main.cpp)
target_link_libraries(stockade PRIVATE app)

# A sanitizer brings an allocator of its own.
if(NOT STOCKADE_SANITIZE)
  target_link_libraries(stockade PRIVATE -Wl,--push-state,--no-as-needed PkgConfig::jemalloc -Wl,--pop-state)
endif()
