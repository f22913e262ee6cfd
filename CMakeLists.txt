cmake_minimum_required(VERSION 3.25)
project(rvgraph VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "A graph compiler backend for RISC-V Vector CPUs")

option(RVGRAPH_INTEGRATIONS "Build the libraries for frameworks" ${PROJECT_IS_TOP_LEVEL})
option(RVGRAPH_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  add_compile_options(-O2) # inside a project that names no build type
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# No contraction: packed weights and folded constants must not depend on the host's FMA.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off -fno-math-errno)
add_compile_definitions(_GNU_SOURCE)

find_package(Threads REQUIRED)
find_library(YAML_LIBRARY yaml REQUIRED)
find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)
find_file(ONNX_PROTO onnx/onnx.proto PATHS /usr/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)

set(generated ${PROJECT_BINARY_DIR}/generated)
cmake_path(GET ONNX_PROTO PARENT_PATH onnx_folder)
add_custom_command(OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
                   COMMAND ${PROTOC_C} --c_out=${generated} -I${onnx_folder} ${ONNX_PROTO}
                   DEPENDS ${ONNX_PROTO})

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(cli/|doctor/|archive/runtime_only.c)")
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES riscv) # the portable kernels rely on the vectoriser
  file(GLOB portable_kernels CONFIGURE_DEPENDS src/cpu/generic/*.c)
  set_source_files_properties(${portable_kernels} PROPERTIES COMPILE_OPTIONS
                              $<$<CONFIG:Release,RelWithDebInfo,>:-O3>)
  # Later GCCs leave a lone chain of multiply-adds unfused. A sum's bits would then depend on the
  # height of its tile, and so on the number of threads.
  set_property(SOURCE src/cpu/generic/gemm.c APPEND PROPERTY COMPILE_OPTIONS
               $<$<C_COMPILER_ID:GNU>:--param=avoid-fma-max-bits=0>)
endif()
include(cmake/embed_patterns.cmake)
include(cmake/fingerprint.cmake)
add_library(rvgraph_objects OBJECT ${shipped_patterns_source} ${fingerprint_source}
            ${library_sources} ${generated}/onnx.pb-c.c)
add_dependencies(rvgraph_objects rvgraph_fingerprint)
target_include_directories(rvgraph_objects PUBLIC include PRIVATE src)
target_include_directories(rvgraph_objects SYSTEM PRIVATE ${generated})
target_compile_definitions(rvgraph_objects PRIVATE RVG_VERSION="${PROJECT_VERSION}")
target_link_libraries(rvgraph_objects PUBLIC ${YAML_LIBRARY} ${PROTOBUF_C_LIBRARY}
                      Threads::Threads m)

include(cmake/libraries.cmake)
add_public_library(rvgraph rvgraph OBJECTS rvgraph_objects
                   LIBRARIES ${YAML_LIBRARY} ${PROTOBUF_C_LIBRARY})
include(cmake/runtime.cmake)

# For the program and the tests: the same objects, with their inner symbols within reach.
add_library(rvgraph_internal STATIC)
target_link_libraries(rvgraph_internal PUBLIC rvgraph_objects)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c src/doctor/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main.c$")
add_library(rvgraph_cli STATIC ${cli_sources})
target_include_directories(rvgraph_cli PRIVATE src)
target_link_libraries(rvgraph_cli PUBLIC rvgraph_internal)
add_executable(rvgraph src/cli/main.c)
target_link_libraries(rvgraph PRIVATE rvgraph_cli rvgraph_objects)

if(RVGRAPH_INTEGRATIONS)
  add_subdirectory(integrations)
endif()
if(SKBUILD)
  add_subdirectory(integrations/python)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/packaging.cmake)

  foreach(example examples/append.c examples/fuse.c examples/primitive.c
                  examples/digits/classify.c examples/digits/learn.c)
    cmake_path(GET example STEM name)
    add_executable(example_${name} ${example})
    target_link_libraries(example_${name} PRIVATE rvgraph_shared m)
  endforeach()
  find_package(OpenMP QUIET COMPONENTS C)
  add_executable(example_generate examples/generate/generate.c)
  target_link_libraries(example_generate PRIVATE rvgraph_runtime_shared
                        $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_C>)

  # All that stands above; `all` has the tests too.
  get_directory_property(products BUILDSYSTEM_TARGETS)
  add_custom_target(products)
  add_dependencies(products ${products} ${integrations})
endif()

if(RVGRAPH_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
