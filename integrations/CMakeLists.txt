# Each integration holds its own copy of the library, and exports only what its framework looks for.
set(fetched ${PROJECT_SOURCE_DIR}/build/headers)
file(GLOB watched CONFIGURE_DEPENDS ${fetched}/*) # so that new headers are noticed
find_path(ONEDNN_INCLUDE_DIR oneapi/dnnl/dnnl_graph.h HINTS ${fetched} NO_CMAKE_FIND_ROOT_PATH)

function(add_integration name folder)
  file(GLOB sources CONFIGURE_DEPENDS common/*.c ${folder}/*.c)
  add_library(${name} SHARED ${sources} ${PROJECT_SOURCE_DIR}/src/base/arena.c)
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${name} PRIVATE rvgraph_static)
  set_property(GLOBAL APPEND PROPERTY rvgraph_integrations ${name})
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL,-Bsymbolic)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

if(ONEDNN_INCLUDE_DIR)
  file(STRINGS ${ONEDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_graph.h is_recent REGEX execute_v2)
endif()
if(is_recent)
  add_integration(rvgraph_dnnl onednn)
  target_include_directories(rvgraph_dnnl SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_compile_definitions(rvgraph_dnnl PRIVATE DNNL_DLL DNNL_DLL_EXPORTS)
else()
  message(STATUS "No headers of oneDNN 3.13 or later: leaving out librvgraph_dnnl")
  unset(ONEDNN_INCLUDE_DIR CACHE)
endif()

add_integration(rvgraph_onnxruntime onnxruntime)
if(EXISTS ${fetched}/onnxruntime)
  # For the linter: the tests build it with the ONNX Runtime that they install.
  add_library(onnxruntime_client OBJECT EXCLUDE_FROM_ALL onnxruntime/tests/client.c)
  target_include_directories(onnxruntime_client SYSTEM PRIVATE ${fetched}/onnxruntime)
endif()

get_property(integrations GLOBAL PROPERTY rvgraph_integrations)
set(integrations ${integrations} PARENT_SCOPE)
