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
      chain region execute gemm/product gemm/epilogue reduce/run
      attention/blocks matmul/scaled_rounded convolution/winograd window/filter)
  list(JOIN inner_loops "|" inner_loops)
  list(FILTER hot INCLUDE REGEX "^src/(primitives/(${inner_loops})|cpu/generic/.*|base/hash|.*/loop/run)\\.c$")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64") # with no vectoriser, they gain little from -O2
    list(FILTER hot EXCLUDE REGEX "/generic/")
  endif()
  list(REMOVE_ITEM sources ${hot})

  add_library(rvgraph_runtime_hot OBJECT ${hot})
  add_library(rvgraph_runtime_cold OBJECT ${sources} src/archive/runtime_only.c
              ${fingerprint_source})
  target_compile_options(rvgraph_runtime_hot PRIVATE $<$<CONFIG:Release>:-O2>)
  target_compile_options(rvgraph_runtime_cold PRIVATE $<$<CONFIG:Release>:-Os>)
  add_dependencies(rvgraph_runtime_cold rvgraph_fingerprint)
  foreach(part rvgraph_runtime_hot rvgraph_runtime_cold)
    target_include_directories(${part} PRIVATE include src)
    target_compile_definitions(${part} PRIVATE RUNTIME_ONLY RVG_VERSION="${PROJECT_VERSION}")
    target_compile_options(${part} PRIVATE -ffunction-sections -fdata-sections)
    # Or the linter would take each of these sources twice.
    set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endforeach()

  add_public_library(rvgraph_runtime runtime OBJECTS rvgraph_runtime_hot rvgraph_runtime_cold)

  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64" AND CMAKE_C_COMPILER_ID STREQUAL GNU
     AND CMAKE_BUILD_TYPE STREQUAL Release)
    # Strings are not padded, and functions share their prologues. The shared library is optimised
    # as a whole; the static one keeps the plain code.
    set(small -malign-data=natural -msave-restore -mexplicit-relocs -flto -ffat-lto-objects
              -fno-semantic-interposition -fmerge-all-constants
              -fno-asynchronous-unwind-tables -fno-unwind-tables)
    target_link_options(rvgraph_runtime_shared PRIVATE -flto -flto-partition=one
                        -fno-asynchronous-unwind-tables -fno-unwind-tables
                        LINKER:--no-eh-frame-hdr) # its code has no unwind tables to index
    # Each pass that is switched off copies or pads code, and gains too little for that.
    list(APPEND small -fno-thread-jumps -fno-caller-saves -fno-partial-inlining -fno-jump-tables
         --param=uninlined-function-insns=0)
    target_compile_options(rvgraph_runtime_hot PRIVATE ${small} -freorder-blocks-algorithm=simple
                           -fno-inline-functions -fno-tree-vectorize)
    target_compile_options(rvgraph_runtime_cold PRIVATE ${small} -fno-schedule-insns
                           -fno-tree-forwprop -fno-expensive-optimizations -fno-tree-loop-im
                           -fno-ssa-phiopt -fno-shrink-wrap)
  endif()
endblock()
