/* Finding the inputs. */
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/registry.h"
#include "config/keys.h"
#include "config/node.h"
#include "config/params.h"
#include "io/source.h"

const bl_param BL_FILES_PARAMS[] = {
    BL_PARAM(bl_source, files, NODE, "paths, globs or URLs", .takes = "text|[text]",
             .fallback = ""),
    BL_PARAM(bl_source, files_from, TEXT, "a text file with one of them a line", .fallback = ""),
    BL_PARAM(bl_source, tree, TEXT, "which tree of a ROOT file", .fallback = ""),
    {0},
};
const bl_param BL_SOURCE_KEYS[] = {
    BL_KEY(type, "what makes the events, instead of files", .takes = "source_type|text",
           .fallback = ""),
    BL_KEY(rename, "new names for the files' columns, by pattern", .takes = "{text}",
           .fallback = ""),
    BL_KEY(defaults, "values for columns that some files lack", .takes = "{text|null}",
           .fallback = ""),
    BL_KEY(links, "columns of row numbers, each with its collection", .takes = "{text}",
           .fallback = ""),
    BL_KEY(totals, "names, each with an expression to sum before any filter", .takes = "{text}",
           .fallback = ""),
    BL_KEY(on_error, "what to do about a bad file, instead of the job's choice",
           .takes = "fail|skip_file", .fallback = ""),
    {0},
};

static void add_input(bl_source *source, const char *path) {
  bl_input *input = BL_PUSH(source->schema->arena, source->inputs, source->n_inputs);
  input->path = bl_arena_printf(source->schema->arena, "%s", path);
}

static int compare_inputs(const void *a, const void *b) {
  return strcmp(((const bl_input *)a)->path, ((const bl_input *)b)->path);
}

static bl_status expand(bl_source *source, const char *pattern, bl_error *error) {
  struct stat info;
  if (bl_is_url(pattern) || !strpbrk(pattern, "*?[") || stat(pattern, &info) == 0) {
    add_input(source, pattern);
    return BL_OK;
  }
  glob_t found = {0};
  size_t first = source->n_inputs;
  int result = glob(pattern, GLOB_NOSORT, NULL, &found);
  for (size_t i = 0; result == 0 && i < found.gl_pathc; i++) add_input(source, found.gl_pathv[i]);
  globfree(&found);
  if (source->n_inputs == first) return BL_FAIL(error, BL_ERR_INPUT, "no file matches %s", pattern);
  /* By bytes, so that the order is the same in every locale. */
  qsort(source->inputs + first, source->n_inputs - first, sizeof(bl_input), compare_inputs);
  return BL_OK;
}

static bl_status add_path(bl_source *source, char *line, bl_error *error) {
  static const char MARK[] = "\xef\xbb\xbf", BLANKS[] = " \t\r\n";
  size_t length = strlen(line);
  while (length && strchr(BLANKS, line[length - 1])) line[--length] = '\0';
  if (strncmp(line, MARK, strlen(MARK)) == 0) line += strlen(MARK);
  line += strspn(line, BLANKS);
  return *line && *line != '#' ? expand(source, bl_expand_home(source->schema->arena, line), error)
                               : BL_OK;
}

/* Some editors end a line with a carriage return alone. */
static bl_status add_line(bl_source *source, char *line, size_t length, bl_error *error) {
  if (strlen(line) != length) return BL_FAIL(error, BL_ERR_INPUT, "this is not text in UTF-8");
  while (line) BL_TRY(add_path(source, strsep(&line, "\r"), error));
  return BL_OK;
}

static bl_status read_list(bl_source *source, const char *path, bl_error *error) {
  FILE *list = fopen(path, "re");
  if (!list) return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", path, strerror(errno));
  char *line = NULL;
  size_t room = 0, number = 0, before = source->n_inputs;
  bl_status status = BL_OK;
  for (ssize_t length; status == BL_OK && (length = getline(&line, &room, list)) >= 0;) {
    status = add_line(source, line, (size_t)length, error);
    number++;
  }
  if (status != BL_OK) {
    bl_error_prefix(error, "%s:%zu", path, number);
  } else if (ferror(list) || source->n_inputs == before) {
    status = BL_FAIL(error, BL_ERR_INPUT, "%s: %s", path,
                     ferror(list) ? strerror(errno) : "it lists no file");
  }
  free(line);
  fclose(list);
  return status;
}

static bl_status find_files(bl_source *source, bl_error *error) {
  const bl_node *const *patterns = NULL;
  size_t n_patterns = 0;
  BL_TRY(bl_node_texts(&source->files, &patterns, &n_patterns, error));
  for (size_t i = 0; i < n_patterns; i++) {
    BL_TRY_IN(expand(source, patterns[i]->text, error), error, "%s", patterns[i]->where);
  }
  if (source->files_from) return read_list(source, source->files_from, error);
  if (n_patterns) return BL_OK;
  if (source->files) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s: 'files' is empty", source->files->where);
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: source: 'files' is required, or 'files_from'",
                 source->node->where);
}

/* A file is the same under all its paths, but a remote one is known by its URL alone. */
static bl_status stamp_input(bl_source *source, bl_input *input, json_t *seen, bl_error *error) {
  bl_arena *arena = source->schema->arena;
  const char *local = bl_local_path(arena, input->path), *key = input->path;
  struct stat info;
  if (local) {
    if (stat(local, &info) != 0)
      return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", input->path, strerror(errno));
    input->stamp = bl_arena_printf(arena, "%s", bl_file_stamp(&info).text);
    key = bl_arena_printf(arena, "%s", bl_file_number(&info).text);
  }
  const char *other = json_string_value(json_object_get(seen, key));
  if (other)
    return BL_FAIL(error, BL_ERR_CONFIG, "%s is listed twice, first as %s", input->path, other);
  json_object_set_new_nocheck(seen, key, json_string_nocheck(input->path));
  return BL_OK;
}

bl_status bl_source_find(bl_source *source, bl_error *error) {
  if (source->generator) {
    add_input(source,
              bl_arena_printf(source->schema->arena, "the %s source", source->generator->name));
    return BL_OK;
  }
  BL_TRY(find_files(source, error));
  json_t *seen = json_object();
  bl_status status = BL_OK;
  for (size_t i = 0; status == BL_OK && i < source->n_inputs; i++) {
    bl_input *input = &source->inputs[i];
    status = bl_source_excuse(source, input, stamp_input(source, input, seen, error), error);
  }
  json_decref(seen);
  return status;
}

/* The key is the source's, or else the job's. */
static bl_status read_on_error(bl_source *source, const bl_node *root, bl_error *error) {
  const bl_node *node = bl_node_get(source->node, "on_error");
  if (!node) node = bl_node_get(root, "on_error");
  if (!node || node->kind == BL_NODE_NULL) return BL_OK;
  source->skips_files = node->text && strcmp(node->text, "skip_file") == 0;
  if (source->skips_files || (node->text && strcmp(node->text, "fail") == 0)) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s: 'on_error' takes fail or skip_file", node->where);
}

bl_status bl_source_init(bl_source *source, const bl_description *description, bl_schema *schema,
                         bl_registry *registry, bl_error *error) {
  const bl_node *node = description->source, *type = bl_node_get(node, "type"), *rename = NULL;
  *source = (bl_source){.schema = schema, .node = node, .reasons = bl_arena_new()};
  if (type) {
    BL_TRY_IN(bl_registry_require(registry, BL_GENERATOR, type->text ? type->text : "",
                                  (const void **)&source->generator, error),
              error, "%s", type->where);
    source->params = bl_arena_alloc(schema->arena, 1, source->generator->size);
  }
  BL_TRY(bl_params_parse(type ? source->generator->params : BL_FILES_PARAMS, node, BL_SOURCE_KEYS,
                         "source", type ? source->params : source, error));
  BL_TRY(read_on_error(source, description->root, error));
  BL_TRY(bl_source_mapping(source, "rename", "{\"jet_*\": \"Jet.*\"}", &rename, error));
  BL_TRY(bl_source_mapping(source, "defaults", "{genWeight: 1.0}", &source->defaults, error));
  return bl_renames_init(&source->renames, rename, schema->arena, error);
}

bl_status bl_source_identify(bl_source *source, bl_registry *registry, const bl_files *files,
                             bl_error *error) {
  if (source->generator) return BL_OK;
  if (source->files_from) BL_TRY(bl_files_add_input(files, source->files_from, error));
  for (bl_input *input = source->inputs; input < source->inputs + source->n_inputs; input++) {
    const char *local = bl_local_path(files->arena, input->path);
    if (local) BL_TRY(bl_files_add_input(files, local, error));
    if (bl_format_of(files->arena, registry, input->path, &input->format, error) != BL_OK) {
      return BL_FAIL(error, BL_ERR_INPUT, "%s: %s", input->path, error->message);
    }
  }
  return BL_OK;
}
