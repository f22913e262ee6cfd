# The contents of the wheel. pyproject.toml, at the root, builds this.
find_package(Python REQUIRED COMPONENTS Interpreter)

file(GLOB headers ${PROJECT_SOURCE_DIR}/include/graph/*.h)
add_custom_command(OUTPUT _declarations.py DEPENDS declare.py ${headers}
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/declare.py
                           ${PROJECT_SOURCE_DIR}/include _declarations.py ${CMAKE_C_COMPILER})
add_custom_target(python_package DEPENDS _declarations.py)
add_dependencies(python_package rvgraph rvgraph_shared rvgraph_onnxruntime)

install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_declarations.py DESTINATION rvgraph COMPONENT python)
install(FILES $<TARGET_FILE:rvgraph_shared> RENAME librvgraph.so DESTINATION rvgraph COMPONENT python)
install(TARGETS rvgraph DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
install(TARGETS rvgraph_onnxruntime DESTINATION rvgraph COMPONENT python)
