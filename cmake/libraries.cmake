# Makes the shared and the static form of a library, NAME_shared and NAME_static, from object
# libraries. Both export the public API alone. Users know them as rvgraph::PUBLIC_NAME and
# rvgraph::PUBLIC_NAME_static.
include(GNUInstallDirs)

function(add_public_library name public_name)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "OBJECTS;LIBRARIES")
  list(TRANSFORM given_OBJECTS REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_library(${name}_shared SHARED)
  target_link_libraries(${name}_shared PRIVATE ${given_OBJECTS} m)
  target_link_options(${name}_shared PRIVATE LINKER:-O1,--gc-sections,--sort-section=alignment,-Bsymbolic-functions)
  # Until 1.0, a minor release may change the ABI.
  set_target_properties(${name}_shared PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
                        EXPORT_NAME ${public_name})

  # Hidden symbols stay global in an archive, and could clash with a user's. In one object they can
  # be made local. Code for link-time optimisation would bring them back.
  set(sealed ${PROJECT_BINARY_DIR}/${name}_sealed.o)
  add_custom_command(OUTPUT ${sealed} DEPENDS ${given_OBJECTS} ${objects}
                     COMMAND ${CMAKE_LINKER} -r ${objects} -o ${sealed}
                     COMMAND ${CMAKE_OBJCOPY} --localize-hidden --remove-section=.gnu.lto_* ${sealed}
                     COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${name}_static STATIC ${sealed})
  foreach(library ${given_LIBRARIES})
    string(REGEX REPLACE ".*/lib([^/.]+)[^/]*$" "\\1" plain ${library})
    target_link_libraries(${name}_static INTERFACE $<BUILD_INTERFACE:${library}>
                          $<INSTALL_INTERFACE:${plain}>)
  endforeach()
  target_link_libraries(${name}_static INTERFACE m -pthread)
  set_target_properties(${name}_static PROPERTIES LINKER_LANGUAGE C
                        EXPORT_NAME ${public_name}_static)

  foreach(library ${name}_shared ${name}_static)
    target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME ${name})
  endforeach()
  add_library(rvgraph::${public_name} ALIAS ${name}_shared)
  add_library(rvgraph::${public_name}_static ALIAS ${name}_static)
endfunction()
