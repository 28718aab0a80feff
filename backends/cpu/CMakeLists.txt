beamlet_find(sleef sleef.h REQUIRED)

add_library(cpu_kernels STATIC elements.c indexing.c scalar.c variants.c)
target_include_directories(cpu_kernels PUBLIC .)
target_link_libraries(cpu_kernels PUBLIC beamlet_core dep::sleef m)

# Compiles the vector kernels for one instruction set. variants.c says what each needs. One that
# differs only in its products takes the other kernels from its BASE.
function(cpu_variant name)
  cmake_parse_arguments(PARSE_ARGV 1 own "" BASE "")
  set(files gemm products table)
  if(NOT own_BASE)
    set(own_BASE ${name})
    list(APPEND files convert doubles map sparse strips wide)
  endif()
  list(TRANSFORM files REPLACE ".+" "vector/\\0.c")
  add_library(cpu_${name} OBJECT ${files})
  target_link_libraries(cpu_${name} PRIVATE dep::sleef)
  target_include_directories(cpu_${name} PRIVATE . ${PROJECT_SOURCE_DIR}/core/include)
  target_compile_definitions(cpu_${name} PRIVATE BL_ISA=${name} BL_BASE_ISA=${own_BASE})
  target_compile_options(cpu_${name} PRIVATE -ffp-contract=off -fno-math-errno -Wno-psabi
    ${own_UNPARSED_ARGUMENTS})
  if(NOT name MATCHES "baseline|avx512") # clang-tidy needs only the narrowest and the widest
    set_target_properties(cpu_${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  target_sources(cpu_kernels PRIVATE $<TARGET_OBJECTS:cpu_${name}>)
endfunction()

cpu_variant(baseline)
# With sanitizers, each variant takes minutes to compile, and `emulated` has the widest vectors.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT BEAMLET_SANITIZE)
  target_compile_definitions(cpu_kernels PRIVATE BL_WITH_AVX)
  set(avx2 -mavx2 -mfma -mbmi -mpopcnt)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  cpu_variant(avx2 ${avx2})
  cpu_variant(avx512 ${avx512})
  cpu_variant(avx512bf16 BASE avx512 ${avx512} -mavx512bf16)
endif()
if(BEAMLET_TESTS AND NOT BEAMLET_SANITIZE STREQUAL "thread")
  cpu_variant(emulated -DBL_EMULATE -O1)
  target_compile_definitions(cpu_kernels PRIVATE BL_WITH_EMULATED)
endif()

beamlet_plugin(cpu SOURCES backend.c PROVIDES backend:cpu)
target_link_libraries(cpu_plugin PRIVATE cpu_kernels)
