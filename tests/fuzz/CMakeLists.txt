# What the fuzzer has found is in cases/, and is replayed as a test.
add_executable(fuzz_replay replay.c model.c)
target_link_libraries(fuzz_replay PRIVATE pytorch_reader cpu_kernels)
file(GLOB cases CONFIGURE_DEPENDS cases/*.json)
add_test(NAME unit/fuzz_cases COMMAND fuzz_replay ${cases})

add_executable(fuzz_model EXCLUDE_FROM_ALL model.c mutate.c)
target_link_libraries(fuzz_model PRIVATE pytorch_reader cpu_kernels -fsanitize=fuzzer)

add_executable(fuzz_job_replay replay.c job.c)
target_link_libraries(fuzz_job_replay PRIVATE beamlet_core)
file(GLOB jobs CONFIGURE_DEPENDS jobs/*)
add_test(NAME unit/fuzz_jobs COMMAND fuzz_job_replay ${jobs})

add_executable(fuzz_job EXCLUDE_FROM_ALL job.c)
target_link_libraries(fuzz_job PRIVATE beamlet_core -fsanitize=fuzzer)
add_dependencies(fuzz_job cpu_plugin)
