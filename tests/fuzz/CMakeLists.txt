# What the fuzzer has found is in cases/, and is replayed as a test.
add_executable(fuzz_replay replay.c model.c)
target_link_libraries(fuzz_replay PRIVATE pytorch_reader cpu_kernels)
file(GLOB cases CONFIGURE_DEPENDS cases/*)
add_test(NAME unit/fuzz_cases COMMAND fuzz_replay ${cases})

add_executable(fuzz_model EXCLUDE_FROM_ALL model.c mutate.c)
target_link_libraries(fuzz_model PRIVATE pytorch_reader cpu_kernels -fsanitize=fuzzer)
