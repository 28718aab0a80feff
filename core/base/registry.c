#include "base/registry.h"

#include <dirent.h>
#include <dlfcn.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "beamlet/param.h"

static const struct {
  const char *word; /* in a .provides file */
  const char *noun;
} KINDS[] = {
    [BL_MODULE] = {"module", "module type"},
    [BL_FORMAT] = {"format", "file format"},
    [BL_GENERATOR] = {"generator", "source type"},
    [BL_BACKEND] = {"backend", "backend"},
    [BL_ENGINE] = {"engine", "engine"},
    [BL_HANDLER] = {"handler", "handler"},
    [BL_SERVICE] = {"service", "service"},
};

typedef struct entry {
  bl_kind kind;
  const char *name;
  const char *path;
  const char *needs; /* the library that its .provides file says it was built with, or NULL */
  const void *item;  /* NULL while only a .provides file speaks of it */
} entry;

struct bl_registry {
  bl_arena *arena;
  entry *entries;
  size_t n_entries;
  const char **unlisted; /* plugins without a .provides file, which have to be loaded to know */
  size_t n_unlisted, n_unlisted_loaded;
  const char *folders; /* for messages */
  const char *own;     /* the folder of Beamlet's plugins */
};

static entry *lookup(bl_registry *registry, bl_kind kind, const char *name) {
  for (size_t i = 0; i < registry->n_entries; i++) {
    entry *e = &registry->entries[i];
    if (e->kind == kind && strcmp(e->name, name) == 0) return e;
  }
  return NULL;
}

static void read_provides(bl_registry *registry, FILE *list, const char *path) {
  char word[32];
  char name[128];
  const char *needs = NULL;
  while (fscanf(list, " %31[^:]:%127s", word, name) == 2) {
    if (strcmp(word, "needs") == 0) needs = bl_arena_printf(registry->arena, "%s", name);
    for (bl_kind kind = 0; kind < BL_COUNT(KINDS); kind++) {
      if (strcmp(word, KINDS[kind].word) != 0 || lookup(registry, kind, name)) continue;
      *BL_PUSH(registry->arena, registry->entries, registry->n_entries) =
          (entry){kind, bl_arena_printf(registry->arena, "%s", name), path, needs, NULL};
    }
  }
}

static void scan_folder(bl_registry *registry, const char *folder) {
  bl_arena *arena = registry->arena;
  const char *before = registry->folders;
  registry->folders = bl_arena_printf(arena, "%s%s%s", before, *before ? ", " : "", folder);
  struct dirent **files = NULL;
  int n = scandir(folder, &files, NULL, alphasort);
  for (int i = 0; i < n; i++) {
    const char *name = files[i]->d_name;
    const char *dot = strrchr(name, '.');
    if (dot && strcmp(dot, ".so") == 0) {
      const char *path = bl_arena_printf(arena, "%s/%s", folder, name);
      FILE *list =
          fopen(bl_arena_printf(arena, "%s/%.*s.provides", folder, (int)(dot - name), name), "re");
      if (list) {
        read_provides(registry, list, path);
        fclose(list);
      } else {
        *BL_PUSH(arena, registry->unlisted, registry->n_unlisted) = path;
      }
    }
    free(files[i]);
  }
  free(files);
}

static bl_status add_offers(bl_registry *registry, const bl_plugin *plugin, const char *path,
                            bl_error *error) {
  for (size_t i = 0; i < plugin->n_offers; i++) {
    bl_offer offer = plugin->offers[i];
    const char *name = *(const char *const *)offer.item;
    entry *e = lookup(registry, offer.kind, name);
    if (!e) {
      e = BL_PUSH(registry->arena, registry->entries, registry->n_entries);
    } else if (e->item != offer.item && (e->item || e->path != path)) {
      return BL_FAIL(error, BL_ERR_MODULE, "both %s and %s offer the %s '%s'",
                     e->path ? e->path : "Beamlet", path, KINDS[offer.kind].noun, name);
    }
    *e = (entry){offer.kind, name, path, NULL, offer.item};
  }
  return BL_OK;
}

bl_registry *bl_registry_new(bl_arena *arena) {
  bl_registry *registry = BL_NEW(arena, bl_registry, 1);
  registry->arena = arena;
  registry->folders = "";
  for (size_t i = 0; i < bl_builtin.n_offers; i++) {
    bl_offer offer = bl_builtin.offers[i];
    *BL_PUSH(arena, registry->entries, registry->n_entries) =
        (entry){offer.kind, *(const char *const *)offer.item, NULL, NULL, offer.item};
  }
  Dl_info self;
  if (dladdr(&bl_builtin, &self)) {
    char *folder = dirname(bl_arena_printf(arena, "%s", self.dli_fname));
    registry->own = bl_arena_printf(arena, "%s/beamlet", folder);
    scan_folder(registry, registry->own);
  }
  const char *variable = getenv("BEAMLET_PLUGIN_PATH");
  char *rest = bl_arena_printf(arena, "%s", variable ? variable : "");
  for (char *folder; (folder = strsep(&rest, ":"));) {
    if (*folder) scan_folder(registry, folder); /* to a shell, "" is the working directory */
  }
  return registry;
}

static bl_status check_version(const bl_plugin *plugin, const char *path, bl_error *error) {
  if (plugin->version == BL_INTERFACE_VERSION) return BL_OK;
  return BL_FAIL(error, BL_ERR_MODULE,
                 "%s was built for interface version %u, but this Beamlet has version %d; "
                 "rebuild the plugin",
                 path, plugin->version, BL_INTERFACE_VERSION);
}

/* A plugin for another version may call functions that this one lacks. */
static bl_status explain_failure(const char *file, const char *path, bl_error *error) {
  bl_error_set(error, "cannot load a plugin: %s", dlerror());
  void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
  const bl_plugin *plugin = library ? dlsym(library, "bl_plugin_entry") : NULL;
  if ((!plugin || check_version(plugin, path, error) == BL_OK) &&
      strstr(error->message, "undefined symbol: bl_")) {
    bl_error_append(error, "; rebuild it for this Beamlet's interface version, %d",
                    BL_INTERFACE_VERSION);
  }
  if (library) dlclose(library);
  return BL_ERR_MODULE;
}

bl_status bl_registry_load(bl_registry *registry, const char *path, bl_error *error) {
  /* Without a slash, dlopen would search the system's folders. */
  const char *file = strchr(path, '/') ? path : bl_arena_printf(registry->arena, "./%s", path);
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (!library) return explain_failure(file, path, error);
  const bl_plugin *plugin = dlsym(library, "bl_plugin_entry");
  if (!plugin) {
    return BL_FAIL(error, BL_ERR_MODULE, "%s is not a Beamlet plugin: it has no BL_PLUGIN", path);
  }
  BL_TRY(check_version(plugin, path, error));
  const char *(*find_flaw)(void) = dlsym(library, "bl_plugin_flaw");
  const char *flaw = find_flaw ? find_flaw() : NULL;
  if (flaw) return BL_FAIL(error, BL_ERR_MODULE, "%s cannot be used: %s", path, flaw);
  return add_offers(registry, plugin, path, error);
}

static bl_status load_unlisted(bl_registry *registry, bl_error *error) {
  while (registry->n_unlisted_loaded < registry->n_unlisted) {
    BL_TRY(bl_registry_load(registry, registry->unlisted[registry->n_unlisted_loaded++], error));
  }
  return BL_OK;
}

bl_status bl_registry_find(bl_registry *registry, bl_kind kind, const char *name, const void **item,
                           bl_error *error) {
  if (!lookup(registry, kind, name)) BL_TRY(load_unlisted(registry, error));
  const entry *e = lookup(registry, kind, name);
  if (e && !e->item) {
    const char *needs = e->needs;
    bl_status status = bl_registry_load(registry, e->path, error);
    if (status != BL_OK && needs) {
      bl_error_prefix(error, "this Beamlet was built with %s; install that, or build it again",
                      needs);
    }
    BL_TRY(status);
    e = lookup(registry, kind, name);
  }
  *item = e ? e->item : NULL;
  return BL_OK;
}

static int compare_names(const void *a, const void *b) {
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bl_status bl_registry_names(bl_registry *registry, bl_kind kind, const char ***names,
                            size_t *n_names, bl_error *error) {
  BL_TRY(load_unlisted(registry, error));
  *names = BL_NEW(registry->arena, const char *, registry->n_entries);
  *n_names = 0;
  for (size_t i = 0; i < registry->n_entries; i++) {
    if (registry->entries[i].kind == kind) (*names)[(*n_names)++] = registry->entries[i].name;
  }
  qsort(*names, *n_names, sizeof **names, compare_names);
  return BL_OK;
}

bl_status bl_registry_require(bl_registry *registry, bl_kind kind, const char *name,
                              const void **item, bl_error *error) {
  BL_TRY(bl_registry_find(registry, kind, name, item, error));
  if (*item) return BL_OK;
  bl_nearest nearest = {.wanted = name};
  for (size_t i = 0; i < registry->n_entries; i++) {
    if (registry->entries[i].kind == kind) bl_nearest_try(&nearest, registry->entries[i].name);
  }
  bl_error_set(error, "unknown %s '%s'", KINDS[kind].noun, name);
  bl_nearest_suggest(&nearest, error);
  bl_error_append(error, " (plugins were sought in %s)", registry->folders);
  return BL_ERR_CONFIG;
}

const char *bl_registry_origin(const bl_registry *registry, const void *item) {
  for (size_t i = 0; i < registry->n_entries; i++) {
    if (registry->entries[i].item == item) return registry->entries[i].path;
  }
  return NULL;
}

bool bl_registry_is_own(const bl_registry *registry, const char *path) {
  const char *own = registry->own;
  return own && strncmp(path, own, strlen(own)) == 0 && path[strlen(own)] == '/';
}
