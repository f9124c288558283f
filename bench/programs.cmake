add_library(bench_common STATIC)
stockade_sources(bench_common ${CMAKE_CURRENT_LIST_DIR}/common)
target_include_directories(bench_common PUBLIC ${CMAKE_CURRENT_LIST_DIR})
target_link_libraries(bench_common PUBLIC base)

add_executable(bench_load ${CMAKE_CURRENT_LIST_DIR}/load/main.cpp)
stockade_sources(bench_load ${CMAKE_CURRENT_LIST_DIR}/load)
target_link_libraries(bench_load PRIVATE bench_common wire OpenSSL::SSL)

add_executable(bench_floor ${CMAKE_CURRENT_LIST_DIR}/floor/main.cpp)
stockade_sources(bench_floor ${CMAKE_CURRENT_LIST_DIR}/floor)
target_link_libraries(bench_floor PRIVATE bench_common PostgreSQL::PostgreSQL)

add_library(bench_slow_sync MODULE ${CMAKE_CURRENT_LIST_DIR}/slow_sync/slow_sync.cpp)

add_custom_target(bench_programs DEPENDS bench_load bench_floor bench_slow_sync)
