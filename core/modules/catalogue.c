/* What is built in, and `beamlet modules`. */
#include "base/registry.h"
#include "beamlet/job.h"
#include "config/params.h"
#include "modules/builtin.h"

static const bl_offer OFFERS[] = {{BL_MODULE, &bl_define_module},
                                  {BL_MODULE, &bl_select_module},
                                  {BL_MODULE, &bl_filter_module},
                                  {BL_MODULE, &bl_histogram_module},
                                  {BL_GENERATOR, &bl_toy_generator}};
const bl_plugin bl_builtin = {BL_INTERFACE_VERSION, BL_COUNT(OFFERS), OFFERS};

bl_entry bl_catalogue_entry(bl_kind kind, const void *item) {
  const bl_module *m = item;
  const bl_generator *g = item;
  return kind == BL_MODULE ? (bl_entry){m->name, m->description, m->params}
                           : (bl_entry){g->name, g->description, g->params};
}

static void print_item(bl_kind kind, const void *item, bool fully, FILE *out) {
  bl_entry entry = bl_catalogue_entry(kind, item);
  fprintf(out, fully ? "%s: %s\n\n" : "  %-12s %s\n", entry.name, entry.description);
  if (fully) bl_params_print(entry.params, out);
}

static bl_status print_kind(bl_registry *registry, bl_kind kind, const char *heading, FILE *out,
                            bl_error *error) {
  const char **names = NULL;
  size_t n_names = 0;
  BL_TRY(bl_registry_names(registry, kind, &names, &n_names, error));
  fprintf(out, "%s\n", heading);
  for (size_t i = 0; i < n_names; i++) {
    const void *item = NULL;
    BL_TRY(bl_registry_require(registry, kind, names[i], &item, error));
    print_item(kind, item, false, out);
  }
  return BL_OK;
}

static bl_status print(bl_registry *registry, const char *type, FILE *out, bl_error *error) {
  if (!type) {
    BL_TRY(print_kind(registry, BL_MODULE, "module types", out, error));
    return print_kind(registry, BL_GENERATOR, "source types", out, error);
  }
  const void *item = NULL;
  BL_TRY(bl_registry_find(registry, BL_GENERATOR, type, &item, error));
  bl_kind kind = item ? BL_GENERATOR : BL_MODULE;
  BL_TRY(bl_registry_require(registry, kind, type, &item, error));
  print_item(kind, item, true, out);
  return BL_OK;
}

bl_status bl_print_modules(const char *type, FILE *out, bl_error *error) {
  bl_arena *arena = bl_arena_new();
  bl_status status = print(bl_registry_new(arena), type, out, error);
  bl_arena_free(arena);
  return status;
}
