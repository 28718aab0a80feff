#include "scalar.h"
#include "vector.h"

#define TEXT_(name) #name
#define TEXT(name) TEXT_(name)

extern const bl_kernels OWN_ISA(bl_cpu_kernels);
const bl_kernels OWN_ISA(bl_cpu_kernels) = {
    .name = TEXT(BL_ISA),
    .lanes = LANES,
    .bfloat16 = HAS_BFLOAT16,
    .run = {[BL_COPY] = ISA(bl_cpu_copy),
            [BL_MAP] = ISA(bl_cpu_map),
            [BL_IOTA] = bl_cpu_iota,
            [BL_REDUCE] = ISA(bl_cpu_strips),
            [BL_SOFTMAX] = ISA(bl_cpu_strips),
            [BL_NORM] = ISA(bl_cpu_strips),
            [BL_SCAN] = bl_cpu_scan,
            [BL_SORT] = bl_cpu_sort,
            [BL_GATHER] = bl_cpu_gather,
            [BL_SCATTER] = bl_cpu_scatter,
            [BL_DENSE] = OWN_ISA(bl_cpu_dense),
            [BL_MATMUL] = OWN_ISA(bl_cpu_matmul)},
};
