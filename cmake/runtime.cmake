# librvgraph_runtime: the sources of librvgraph that load and execute, and runtime_only.c in place
# of the compiler, the thread pool and the disassembler. All but the inner loops is optimised for
# size.
block()
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
  list(FILTER sources INCLUDE REGEX "^src/(base|cpu|primitives|(archive|backend_dnnl)/runtime)/")
  list(FILTER sources EXCLUDE REGEX "^src/(base/(thread_pool|file)|.*/disassemble)\\.c$")
  set(hot ${sources})
  # What runs between two calls of a kernel, and the portable kernels.
  set(inner_loops
      chain region execute long_sum gemm/product gemm/epilogue gemm/panels reduce/run
      attention/blocks matmul/scaled_rounded convolution/winograd convolution/winograd_runs
      convolution/winograd_screen convolution/patch window/filter)
  list(JOIN inner_loops "|" inner_loops)
  list(FILTER hot INCLUDE REGEX "^src/(primitives/(${inner_loops})|cpu/generic/.*|base/hash|.*/loop/run)\\.c$")
  list(REMOVE_ITEM sources ${hot})

  add_library(rvgraph_runtime_hot OBJECT ${hot})
  add_library(rvgraph_runtime_cold OBJECT ${sources} src/archive/runtime_only.c
              ${fingerprint_source})
  target_compile_options(rvgraph_runtime_hot PRIVATE $<$<CONFIG:Release>:-O2>)
  target_compile_options(rvgraph_runtime_cold PRIVATE $<$<CONFIG:Release>:-Os>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
    target_compile_options(rvgraph_runtime_cold PRIVATE $<$<CONFIG:Release>:-msave-restore>
                           "$<$<C_COMPILER_ID:GNU>:-malign-data=natural;-fno-schedule-insns>")
    target_compile_options(rvgraph_runtime_hot PRIVATE $<$<C_COMPILER_ID:GNU>:-malign-data=natural>)
  endif()
  add_dependencies(rvgraph_runtime_cold rvgraph_fingerprint)
  foreach(part rvgraph_runtime_hot rvgraph_runtime_cold)
    target_include_directories(${part} PRIVATE include src)
    target_compile_definitions(${part} PRIVATE RVG_VERSION="${PROJECT_VERSION}")
    target_compile_options(${part} PRIVATE -ffunction-sections -fdata-sections)
  endforeach()

  add_public_library(rvgraph_runtime runtime OBJECTS rvgraph_runtime_hot rvgraph_runtime_cold)
endblock()
