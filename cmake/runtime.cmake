# librvgraph_runtime: the sources of librvgraph that load and execute, and runtime_only.c in place
# of the compiler and the thread pool. Code that runs only at load is optimised for size.
block()
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
  list(FILTER sources INCLUDE REGEX "^src/(base|cpu|primitives|(archive|backend_dnnl)/runtime)/")
  list(FILTER sources EXCLUDE REGEX "^src/base/(thread_pool|file)\\.c$")
  set(hot ${sources})
  list(FILTER hot INCLUDE REGEX "^src/(primitives/|cpu/generic/|base/hash\\.c$|.*/loop/run\\.c$)")
  list(FILTER hot EXCLUDE REGEX "(plan|_weights|/(validate|primitive|cache|dependence|packing|cook_toom|operands))\\.c$")
  list(REMOVE_ITEM sources ${hot})

  add_library(rvgraph_runtime_hot OBJECT ${hot})
  add_library(rvgraph_runtime_cold OBJECT ${sources} src/archive/runtime_only.c
              ${fingerprint_source})
  target_compile_options(rvgraph_runtime_hot PRIVATE $<$<CONFIG:Release>:-O2>)
  target_compile_options(rvgraph_runtime_cold PRIVATE $<$<CONFIG:Release>:-Os>)
  add_dependencies(rvgraph_runtime_cold rvgraph_fingerprint)
  foreach(part rvgraph_runtime_hot rvgraph_runtime_cold)
    target_include_directories(${part} PRIVATE include src)
    target_compile_definitions(${part} PRIVATE RVG_VERSION="${PROJECT_VERSION}")
    target_compile_options(${part} PRIVATE -ffunction-sections -fdata-sections)
  endforeach()

  add_public_library(rvgraph_runtime runtime OBJECTS rvgraph_runtime_hot rvgraph_runtime_cold)
endblock()
