# What `cmake --install` installs, and the .deb that `cpack` makes of it.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rvgraph)
install(TARGETS rvgraph_shared rvgraph_static rvgraph_runtime_shared rvgraph_runtime_static
        EXPORT rvgraph)
install(TARGETS rvgraph ${integrations})
install(DIRECTORY include/graph TYPE INCLUDE)
install(DIRECTORY patterns DESTINATION ${CMAKE_INSTALL_DATADIR}/rvgraph)
install(DIRECTORY docs/ TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)

install(EXPORT rvgraph NAMESPACE rvgraph:: FILE rvgraph-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(rvgraph-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/rvgraph-config-version.cmake DESTINATION ${package_folder})

# Paths are relative to the file, so that an installation can be moved.
function(install_pkg_config pkg_name pkg_description pkg_private)
  file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})
  file(RELATIVE_PATH include_from_prefix ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/rvgraph.pc.in ${pkg_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pkg_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(rvgraph "${PROJECT_DESCRIPTION}" "-lyaml -lprotobuf-c")
install_pkg_config(rvgraph_runtime "Loads and executes the files that rvgraph compiles" "")

if(CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT rvgraph.1 DEPENDS rvgraph cmake/manual.cmake VERBATIM
                     COMMAND ${CMAKE_COMMAND} -Doutput=rvgraph.1 -Dversion=${PROJECT_VERSION}
                             "-Dprogram=${CMAKE_CROSSCOMPILING_EMULATOR};$<TARGET_FILE:rvgraph>"
                             -P ${PROJECT_SOURCE_DIR}/cmake/manual.cmake)
  add_custom_target(rvgraph_manual ALL DEPENDS rvgraph.1)
  install(FILES ${PROJECT_BINARY_DIR}/rvgraph.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The rvgraph project" CACHE STRING "The package's maintainer")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The rvgraph program, and its libraries, headers and fusion rules.")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL riscv64)
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE riscv64)
endif()
# Listed, since dpkg-shlibdeps cannot look into a sysroot.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= 2.36), libprotobuf-c1, libyaml-0-2")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libprotobuf-c-dev, libyaml-dev")
file(CONFIGURE OUTPUT triggers CONTENT "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_BINARY_DIR}/triggers)
include(CPack)
