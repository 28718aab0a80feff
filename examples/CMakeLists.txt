add_executable(predict predict.c)
target_link_libraries(predict PRIVATE beamlet_predictor)
set_target_properties(predict PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

beamlet_plugin(handlers SOURCES handlers.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})

beamlet_plugin(discriminant KERNELS discriminant.c FOLDER ${CMAKE_CURRENT_BINARY_DIR})
