#include "variants.h"

#include <stdlib.h>
#include <string.h>

extern const bl_kernels bl_cpu_kernels_avx512bf16, bl_cpu_kernels_avx512, bl_cpu_kernels_avx2,
    bl_cpu_kernels_baseline, bl_cpu_kernels_emulated;

bl_status bl_cpu_choose_kernels(const bl_device *device, const bl_kernels **kernels,
                                bl_error *error) {
  (void)device;
#ifdef BL_WITH_AVX
  bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
              __builtin_cpu_supports("bmi");
  bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
#endif
  const struct {
    const bl_kernels *kernels;
    bool usable;
  } variants[] = {
#ifdef BL_WITH_AVX
      {&bl_cpu_kernels_avx512bf16, avx512 && __builtin_cpu_supports("avx512bf16")},
      {&bl_cpu_kernels_avx512, avx512},
      {&bl_cpu_kernels_avx2, avx2},
#endif
      {&bl_cpu_kernels_baseline, true},
#ifdef BL_WITH_EMULATED
      {&bl_cpu_kernels_emulated, true},
#endif
  };
  const char *wanted = getenv("BEAMLET_CPU_ISA");
  bl_error_set(error, "BEAMLET_CPU_ISA is '%s', but this processor can run only",
               wanted ? wanted : "");
  for (size_t i = 0; i < BL_COUNT(variants); i++) {
    if (!variants[i].usable) continue;
    *kernels = variants[i].kernels;
    if (!wanted || !*wanted || strcmp(wanted, (*kernels)->name) == 0) return BL_OK;
    bl_error_append(error, " %s", (*kernels)->name);
  }
  return BL_ERR_DEVICE;
}
