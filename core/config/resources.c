#include "config/resources.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config/keys.h"
#include "config/node.h"
#include "config/params.h"

const bl_param BL_RESOURCE_PARAMS[] = {
    BL_PARAM(bl_resources, cpus, INT, "cores for each shard", .fallback = "", .least = 1),
    BL_PARAM(bl_resources, gpus, INT, "GPUs for each shard", .fallback = ""),
    BL_PARAM(bl_resources, memory, TEXT, "for each shard, as in 4G", .fallback = ""),
    BL_PARAM(bl_resources, time, TEXT, "for each shard, as in 2h or 02:00:00", .fallback = ""),
    BL_PARAM(bl_resources, partition, TEXT, "Slurm's partition", .fallback = ""),
    BL_PARAM(bl_resources, account, TEXT, "the account or accounting group", .fallback = ""),
    BL_PARAM(bl_resources, options, NODE, "more lines for the batch system", .takes = "text|[text]",
             .fallback = ""),
    {0},
};

static const double MOST = 1e12;

typedef struct unit {
  const char *names; /* each between spaces */
  double factor;
} unit;

/* A number and a unit; 0 if it is none. */
static double read_amount(const char *text, const unit *units) {
  char *rest = NULL, word[16];
  double number = strtod(text, &rest);
  if (snprintf(word, sizeof word, " %s ", rest + strspn(rest, " ")) >= (int)sizeof word) return 0;
  while (units->names && !strcasestr(units->names, word)) units++;
  return number * units->factor;
}

/* Slurm's forms: M:S, H:M:S, D-H, D-H:M and D-H:M:S. */
static double read_clock(const char *text) {
  double parts[4] = {0};
  size_t n = 0;
  bool has_days = false;
  for (char *end = NULL; n < 4; text = end + 1) {
    if (*text < '0' || *text > '9') return 0;
    parts[n++] = (double)strtoul(text, &end, 10);
    if (!*end) break;
    has_days |= n == 1 && *end == '-';
    if (n == (has_days ? 4 : 3) || (*end != ':' && !(n == 1 && has_days))) return 0;
  }
  if (has_days) return ((parts[0] * 24 + parts[1]) * 60 + parts[2]) * 60 + parts[3];
  return n == 3 ? (parts[0] * 60 + parts[1]) * 60 + parts[2] : parts[0] * 60 + parts[1];
}

static bl_status refuse(const bl_node *node, const char *key, const char *what, bl_error *error) {
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: cluster: '%s' takes %s", bl_node_get(node, key)->where,
                 key, what);
}

static bool is_plain(const char *word) {
  return !word || (*word && !word[strspn(word, BL_PLAIN_CHARACTERS ",@+")]);
}

bl_status bl_resources_read(const bl_node *node, bl_resources *r, bl_error *error) {
  static const unit SIZES[] = {
      {"  M MB MiB ", 1}, {" G GB GiB ", 1 << 10}, {" T TB TiB ", 1 << 20}, {0}};
  static const unit TIMES[] = {{"  m min minute minutes ", 60},
                               {" s sec seconds ", 1},
                               {" h hour hours ", 3600},
                               {" d day days ", 86400},
                               {0}};
  *r = (bl_resources){0};
  if (!node || node->kind == BL_NODE_NULL) return BL_OK;
  BL_TRY(bl_params_parse(BL_RESOURCE_PARAMS, node, NULL, "cluster", r, error));
  if (r->memory) {
    double size = read_amount(r->memory, SIZES);
    if (!(size > 0 && size < MOST))
      return refuse(node, "memory", "a size, as in 4G or 500M", error);
    r->mebibytes = (int64_t)ceil(size);
  }
  if (r->time) {
    double span = strpbrk(r->time, ":-") ? read_clock(r->time) : read_amount(r->time, TIMES);
    if (!(span > 0 && span < MOST))
      return refuse(node, "time", "a time, as in 90m, 2h, 02:00:00 or 1-12:00:00", error);
    r->seconds = (int64_t)ceil(span);
  }
  if (!is_plain(r->partition)) return refuse(node, "partition", "a plain name", error);
  if (!is_plain(r->account)) return refuse(node, "account", "a plain name", error);
  BL_TRY(bl_node_texts(&r->options, &r->lines, &r->n_lines, error));
  for (size_t i = 0; i < r->n_lines; i++) {
    if (strpbrk(r->lines[i]->text, "\r\n")) return refuse(node, "options", "single lines", error);
  }
  return BL_OK;
}
