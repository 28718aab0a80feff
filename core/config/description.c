#include "config/description.h"

#include <math.h>
#include <string.h>

#include "config/keys.h"
#include "config/node.h"
#include "config/params.h"
#include "config/yaml.h"

#define CHECKPOINT_SECONDS "60"
enum { MAX_THREADS = 1024, MAX_BATCH_EVENTS = 1 << 30 };

const bl_param BL_JOB_PARAMS[] = {
    BL_PARAM(bl_description, source, NODE, "where the events come from", .takes = "source"),
    BL_PARAM(bl_description, modules, NODE, "what to compute", .takes = "{module}|empty",
             .fallback = ""),
    BL_PARAM(bl_description, sinks, NODE, "what to write", .takes = "{sink}|empty", .fallback = ""),
    BL_PARAM(bl_description, plugins, NODE, "shared objects to load", .takes = "text|[text]",
             .fallback = ""),
    BL_PARAM(bl_description, backend, TEXT, "where modules run", .takes = "backend",
             .fallback = "auto"),
    {0},
};
const bl_param BL_JOB_KEYS[] = {
    BL_KEY(threads, "how many to use; by default, the cores that the job has been granted",
           .takes = "auto|integer", .fallback = "auto"),
    BL_KEY(batch_events, "the most events in a batch", .takes = "auto|integer", .fallback = "auto"),
    BL_KEY(devices, "the numbers of the GPUs to use", .takes = "auto|all|integer|[integer]",
           .fallback = ""),
    BL_KEY(checkpoint_seconds, "how often to take a checkpoint", .takes = "never|number",
           .fallback = CHECKPOINT_SECONDS),
    BL_KEY(on_error, "what to do about a bad input file", .takes = "fail|skip_file",
           .fallback = "fail"),
    BL_KEY(cluster, "what each shard asks the batch system for", .takes = "cluster",
           .fallback = ""),
    {0},
};

static bl_status read_count(const bl_node *root, const char *key, int most, int64_t *count,
                            bl_error *error) {
  const bl_node *node = bl_node_get(root, key);
  if (!node || node->kind == BL_NODE_NULL) return BL_OK;
  if (node->text && (strcmp(node->text, "auto") == 0 ||
                     (bl_parse_int(node->text, count) && *count >= 1 && *count <= most))) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' takes auto or a whole number from 1 to %d",
                 node->where, key, most);
}

static bl_status read_period(const bl_node *root, double *seconds, bl_error *error) {
  static const bl_node usual = {.text = CHECKPOINT_SECONDS};
  const bl_node *node = bl_node_get(root, "checkpoint_seconds");
  if (!node || node->kind == BL_NODE_NULL) node = &usual;
  *seconds = INFINITY;
  if (node->text && (strcmp(node->text, "never") == 0 ||
                     (bl_parse_float(node->text, seconds) && *seconds >= 0))) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG,
                 "%s: 'checkpoint_seconds' takes a number, 0 or more, or never", node->where);
}

/* Takes an empty list for an empty mapping. */
static bl_status check_named(const bl_node **node, bl_error *error) {
  if (*node && (*node)->kind == BL_NODE_LIST && (*node)->n_items == 0) *node = NULL;
  if (!*node || (*node)->kind == BL_NODE_MAP) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: '%s' takes a mapping, with a name for each entry",
                 (*node)->where, (*node)->key);
}

static bl_status assign(bl_arena *arena, bl_node *root, const bl_job_options *options,
                        bl_error *error) {
  for (size_t i = 0; i < options->n_sets; i++) {
    BL_TRY(bl_node_set(arena, root, options->sets[i], error));
  }
  return BL_OK;
}

static bl_status parse(const char *path, const bl_node *root, bl_description *description,
                       bl_error *error) {
  *description = (bl_description){.path = path, .root = root};
  BL_TRY(bl_params_parse(BL_JOB_PARAMS, root, BL_JOB_KEYS, "job", description, error));
  BL_TRY(check_named(&description->modules, error));
  BL_TRY(check_named(&description->sinks, error));
  BL_TRY(read_period(root, &description->checkpoint_seconds, error));
  BL_TRY(bl_resources_read(bl_node_get(root, "cluster"), &description->cluster, error));
  BL_TRY(read_count(root, "threads", MAX_THREADS, &description->threads, error));
  BL_TRY(read_count(root, "batch_events", MAX_BATCH_EVENTS, &description->batch_events, error));
  return BL_OK;
}

bl_status bl_description_read(bl_arena *arena, const char *path, const bl_job_options *options,
                              bl_description *description, bl_error *error) {
  bl_node *root = NULL;
  BL_TRY(bl_yaml_read_file(arena, path, &root, error));
  BL_TRY(assign(arena, root, options, error));
  BL_TRY(bl_node_expand(arena, root, error));
  return parse(path, root, description, error);
}

bl_status bl_description_of(bl_arena *arena, const char *path, bl_node *root,
                            const bl_job_options *options, bl_description *description,
                            bl_error *error) {
  BL_TRY(assign(arena, root, options, error));
  return parse(path, root, description, error);
}
