#include "types.h"

#include <string.h>

enum { MOST_ELEMENTS = 1 << 27 };

/* Files hold a long in 8 bytes on every machine. */
const bl_root_type BL_ROOT_TYPES[BL_DTYPE_COUNT] = {
    [BL_BOOL] = {"bool", 'O', "Bool_t"},
    [BL_I8] = {"std::int8_t", 'B', "Char_t,char,signed char"},
    [BL_I16] = {"std::int16_t", 'S', "Short_t,short"},
    [BL_I32] = {"std::int32_t", 'I', "Int_t,int"},
    [BL_I64] = {"std::int64_t", 'L', "Long64_t,Long_t,long,long long"},
    [BL_U8] = {"std::uint8_t", 'b', "UChar_t,unsigned char,std::byte"},
    [BL_U16] = {"std::uint16_t", 's', "UShort_t,unsigned short"},
    [BL_U32] = {"std::uint32_t", 'i', "UInt_t,unsigned int,unsigned"},
    [BL_U64] = {"std::uint64_t", 'l', "ULong64_t,ULong_t,unsigned long,unsigned long long"},
    [BL_F32] = {"float", 'F', "Float_t"},
    [BL_F64] = {"double", 'D', "Double_t"},
};

static bool is_listed(const char *list, const char *name, size_t length) {
  for (const char *word = list; word; word = strchr(word, ',') ? strchr(word, ',') + 1 : NULL) {
    if (strcspn(word, ",") == length && strncmp(word, name, length) == 0) return true;
  }
  return false;
}

bl_dtype bl_root_dtype(const char *name, size_t length) {
  for (bl_dtype dtype = BL_BOOL; dtype < BL_DTYPE_COUNT; dtype++) {
    const bl_root_type *type = &BL_ROOT_TYPES[dtype];
    if (is_listed(type->field, name, length) || is_listed(type->others, name, length)) return dtype;
  }
  return BL_ANY_DTYPE;
}

bool bl_type_add_dimension(bl_type *type, uint64_t size) {
  uint64_t count = 1;
  for (int d = 0; d < type->rank; d++) count *= (uint64_t)type->shape[d];
  if (type->rank == BL_MAX_RANK - 1 || size == 0 || size > MOST_ELEMENTS / count) return false;
  type->shape[type->rank++] = (int64_t)size;
  return true;
}
