# In a unity build, which every preset but debug is, each folder is one translation unit. That takes a third of
# the time from cold, and lets the compiler inline across a folder.
function(stockade_sources target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH parent)
    cmake_path(GET parent FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# A layer is a folder of src/, followed by all that it may use. Its include path holds a link to that folder
# alone, so including a header from a layer that is not listed fails to compile.
function(stockade_layer name)
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(exported ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${exported})
  file(CREATE_LINK ${folder} ${exported}/${name} SYMBOLIC)
  file(CONFIGURE OUTPUT ${exported}/empty.cpp CONTENT "")
  add_library(${name} STATIC ${exported}/empty.cpp)
  stockade_sources(${name} ${folder})
  target_include_directories(${name} PUBLIC ${exported})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
