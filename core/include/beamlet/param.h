/* Parameters as data: one declaration drives parsing, validation, `beamlet modules` and
 * `beamlet schema`. */
#ifndef BEAMLET_PARAM_H
#define BEAMLET_PARAM_H

#include "beamlet/tensor.h"

typedef enum bl_node_kind { BL_NODE_NULL, BL_NODE_TEXT, BL_NODE_LIST, BL_NODE_MAP } bl_node_kind;

/* A value in the job file. It lives as long as the job. */
typedef struct bl_node bl_node;
struct bl_node {
  bl_node_kind kind;
  const char *where; /* "jets.yaml:14", or "--set KEY" */
  const char *key;   /* for an entry of a mapping */
  const char *text;
  bl_node **items; /* of a list or a mapping, in the order written */
  size_t n_items;
};

/* The entry of a mapping, or NULL. */
BL_API const bl_node *bl_node_get(const bl_node *map, const char *key);

/* Reads a whole number as people type it: 100000, 100_000 or 1e5. */
BL_API bool bl_parse_int(const char *text, int64_t *value);
/* Likewise any number, or YAML's .inf and .nan. */
BL_API bool bl_parse_float(const char *text, double *value);

/* A column of the job, as a module refers to it. */
typedef int bl_column;

/* The kind of a parameter, and the C type of the member that receives it. */
typedef enum bl_param_kind {
  BL_PARAM_BOOL = 1, /* bool */
  BL_PARAM_INT,      /* int64_t, no less than `least` */
  BL_PARAM_FLOAT,    /* double */
  BL_PARAM_TEXT,     /* const char * */
  BL_PARAM_CHOICE,   /* int: the place in `choices` */
  BL_PARAM_NODE,     /* const bl_node *: any YAML, for the module to read */
  BL_PARAM_INPUT,    /* bl_column: numbers that the module reads, converted to `dtype` */
  BL_PARAM_OUTPUT,   /* bl_column: numbers of `dtype` that the module writes */
  /* const char *: where the module is to write a file in `finish`. The file gets the name that the
   * user gave once the whole job has succeeded. */
  BL_PARAM_NEW_FILE
} bl_param_kind;

/* An array of these ends with {0}. */
typedef struct bl_param {
  const char *name;
  size_t offset;
  bl_param_kind kind;
  const char *description;
  /* The default, as a user would type it. With NULL the parameter is required. With "" it may be
   * left out, and its member then stays zero, or -1 for a column. */
  const char *fallback;
  bl_dtype dtype;
  /* An input with this takes missing values, which are otherwise an error. An output may have
   * them. */
  bool nullable;
  /* An input or output with this has one value per event. The others of a module must all belong
   * to one collection, so one row count serves them all. */
  bool per_event;
  int64_t least;
  const char *const *choices; /* ends with NULL */
  /* What editors let a NODE hold, as in "text|[text]"; with NULL, anything. `[A]` is a list and
   * `{A}` a mapping of A, and `A|B` is either. The words are text, integer, number, bool, null and
   * tensor (see form.h); any other stands for itself. The module must still check what it gets. */
  const char *takes;
} bl_param;

/* `BL_PARAM(scale, factor, FLOAT, "what to multiply by", .fallback = "1")` fills scale.factor. */
#define BL_PARAM(type, member, what, ...) \
  {.name = #member,                       \
   .offset = offsetof(type, member),      \
   .kind = BL_PARAM_##what,               \
   .description = __VA_ARGS__}

/* Finds the valid name nearest to a mistyped one. Start with {.wanted = NAME}. */
typedef struct bl_nearest {
  const char *wanted;
  const char *best;
  size_t distance;
} bl_nearest;

BL_API void bl_nearest_try(bl_nearest *nearest, const char *candidate);
/* Appends "; did you mean 'NAME'?" if there was any candidate. */
BL_API void bl_nearest_suggest(const bl_nearest *nearest, bl_error *error);

#endif
