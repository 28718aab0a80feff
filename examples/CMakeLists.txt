add_executable(predict predict.c)
target_link_libraries(predict PRIVATE beamlet_predictor)
set_target_properties(predict PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

beamlet_plugin(handlers SOURCES handlers.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})

# What `beamlet new` copies, for the compiler's warnings and the linter. The tests build it in full.
beamlet_plugin(my_module SOURCES my_module/my_module.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})
beamlet_plugin(discriminant KERNELS discriminant.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})
