if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Stockade needs GCC 16 or later, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}")
endif()
# The linters and sanitizers must see the standard library that g++ builds with, wherever that is installed.
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  execute_process(COMMAND g++ -print-libgcc-file-name OUTPUT_VARIABLE libgcc COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET libgcc PARENT_PATH gcc_folder)
  string(APPEND CMAKE_CXX_FLAGS " --gcc-install-dir=${gcc_folder}")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
# There are no modules, and a source that is scanned for them is left out of a unity build.
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2 -fstack-protector-strong")
# A request passes through many small functions in several layers, so inlining pays where the rest of -O3 does not.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  string(APPEND CMAKE_CXX_FLAGS_RELEASE
         " -flto=auto -fno-plt --param=max-inline-insns-auto=40 --param=inline-unit-growth=80")
  # Code is then generated when it is linked, and so are some warnings.
  add_link_options(-Werror)
  # Only these can index the objects of this version of g++.
  set(CMAKE_AR ${CMAKE_CXX_COMPILER_AR})
  set(CMAKE_RANLIB ${CMAKE_CXX_COMPILER_RANLIB})
endif()
# Beast 1.81 asserts, wrongly, when an empty chunked body arrives in pieces. It then parses it correctly.
set(CMAKE_CXX_FLAGS_DEBUG "-g1 -D_GLIBCXX_ASSERTIONS -DBOOST_DISABLE_ASSERTS")

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
# In a unity build g++ takes each source for a header, where a member of file-local type would be a fault.
if(CMAKE_UNITY_BUILD)
  add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")
endif()

set(STOCKADE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
if(STOCKADE_SANITIZE)
  add_compile_options(-O1 -fsanitize=${STOCKADE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STOCKADE_SANITIZE})
endif()

set(STOCKADE_PROFILE "" CACHE STRING "The stage of a profile-guided build: generate or use")
if(STOCKADE_PROFILE STREQUAL generate)
  set(profile_options -fprofile-generate)
elseif(STOCKADE_PROFILE STREQUAL use)
  # Threads race on the counters, and code that the training never reached must not count as cold.
  set(profile_options -fprofile-use -fprofile-correction -fprofile-partial-training)
endif()
if(STOCKADE_PROFILE)
  # Warnings are left to the release build: here they would vary with the profile, from run to run.
  add_compile_options(${profile_options} -w)
  add_link_options(${profile_options} -w)
endif()

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
