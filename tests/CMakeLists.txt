# Each test_*.c is one program. A cross build runs it on every emulated CPU; a native one runs it
# once more with a constant hash function.
#
# Emulation is slow. Tests of the generators run whole on every CPU, since VLEN changes their code.
# Other tests run whole under QEMU 10, and the remaining CPUs deal their cases out among them. Of the
# slowest, QEMU 10 too takes only a share. scripts/test-exhaustive runs every case everywhere.
set(vlens 128 256 512 1024 off)
set(whole_everywhere "^cpu_")
set(slowest "(long_sums|winograd_windows|archive_loops|archive_damage|random_rules)$")

find_library(CHECK_LIBRARY check_pic REQUIRED)
find_library(SUBUNIT_LIBRARY subunit REQUIRED)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC . ../src)
target_include_directories(test_support SYSTEM PRIVATE ${generated})
target_compile_definitions(test_support PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC rvgraph_cli ${CHECK_LIBRARY} ${SUBUNIT_LIBRARY} m)
target_link_options(test_support PUBLIC -Wl,--wrap=hash_key,--undefined=hash_key,--undefined=__wrap_hash_key)

function(add_run program label environment)
  add_test(NAME ${program}.${label} COMMAND ${program})
  set_tests_properties(${program}.${label} PROPERTIES LABELS ${label} ENVIRONMENT "${environment}")
endfunction()

file(GLOB_RECURSE test_sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS test_*.c)
foreach(source ${test_sources})
  string(REGEX REPLACE "test_(.*)\\.c$" "\\1" program ${source})
  string(REPLACE "/" "_" program ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE test_support)
  if(CMAKE_CROSSCOMPILING)
    if(program MATCHES ${slowest})
      add_run(${program} qemu_10 "QEMU=10;TEST_SHARE=0/4")
    else()
      add_run(${program} qemu_10 QEMU=10)
    endif()
    foreach(vlen ${vlens})
      set(environment VLEN=${vlen})
      if(NOT program MATCHES ${whole_everywhere})
        list(FIND vlens ${vlen} share)
        list(LENGTH vlens shares)
        list(APPEND environment TEST_SHARE=${share}/${shares})
      endif()
      add_run(${program} vlen_${vlen} "${environment}")
    endforeach()
  else()
    add_run(${program} native "")
    add_run(${program} constant_hash CONSTANT_HASH=1)
  endif()
endforeach()
if(CMAKE_CROSSCOMPILING)
  foreach(program primitives_ime primitives_requantizing primitives_scaled_matmul)
    add_run(${program} ime "IME=on;EXPECTS_IME=1")
  endforeach()
endif()
target_link_options(primitives_execute PRIVATE -Wl,--wrap=current_vlen)

if(RVGRAPH_FUZZERS)
  add_subdirectory(fuzz)
endif()

# What scripts/test-linux runs under a real kernel.
add_executable(linux_kernel EXCLUDE_FROM_ALL linux/kernel.c)
target_link_libraries(linux_kernel PRIVATE test_support)

# What tests/models runs compiled files with.
add_executable(runtime_client models/client.c)
target_link_libraries(runtime_client PRIVATE rvgraph_runtime_shared)
