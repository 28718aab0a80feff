#include "cli/completion.h"

#include <string.h>

#include "cli/grammar.h"

static const struct {
  const char *shell, *script;
} SCRIPTS[] = {
    {"bash",
     "_beamlet() {\n"
     "  local word\n"
     "  COMPREPLY=()\n"
     "  while IFS= read -r word; do\n"
     "    if [[ $word == " BL_FILES " ]]; then\n"
     "      compopt -o default\n"
     "    elif [[ $word == \"$2\"* ]]; then\n"
     "      COMPREPLY+=(\"$word\")\n"
     "    fi\n"
     "  done < <(\"${1/#\\~/$HOME}\" completion words -- \"${COMP_WORDS[@]:1:COMP_CWORD}\" "
     "2>/dev/null)\n"
     "}\n"
     "complete -F _beamlet beamlet\n"},
    {"zsh",
     "_beamlet() {\n"
     "  local -a found\n"
     "  found=(${(f)\"$(${~words[1]} completion words -- \"${(@)words[2,CURRENT]}\" "
     "2>/dev/null)\"})\n"
     "  if [[ $found == " BL_FILES " ]]; then\n"
     "    compset -P '--*='\n"
     "    _files\n"
     "  else\n"
     "    compadd -a found\n"
     "  fi\n"
     "}\n"
     "compdef _beamlet beamlet\n"},
    {"fish",
     "function __beamlet_words\n"
     "  set -l words (commandline -opc)\n"
     "  set -l last (commandline -ct)\n"
     "  set -l found ($words[1] completion words -- $words[2..] \"$last\" 2>/dev/null)\n"
     "  if test \"$found\" = " BL_FILES "\n"
     "    __fish_complete_path \"$last\"\n"
     "  else\n"
     "    string join \\n -- $found\n"
     "  end\n"
     "end\n"
     "complete -c beamlet -f -a '(__beamlet_words)'\n"},
};

/* What the words before the last have said. */
typedef struct line {
  const bl_command_def *command;
  size_t n_operands;
  const bl_option_def *option; /* the last one */
  bool wants_value;
} line;

static const bl_option_def *option_in(const char *word) {
  size_t length = strcspn(word, "=");
  for (const bl_option_def *o = BL_OPTIONS; strncmp(word, "--", 2) == 0 && o->name; o++) {
    if (strlen(o->name) + 2 == length && strncmp(word + 2, o->name, length - 2) == 0) return o;
  }
  return NULL;
}

/* Bash makes a word of each "=". */
static void read_word(line *l, const char *word) {
  if (strcmp(word, "=") == 0) {
    l->wants_value = l->option && l->option->values;
  } else if (l->wants_value) {
    l->wants_value = false;
  } else if (*word == '-') {
    l->option = option_in(word);
    l->wants_value = l->option && l->option->values && !strchr(word, '=');
  } else if (l->command) {
    l->n_operands++;
  } else {
    for (l->command = BL_COMMANDS; l->command->name && strcmp(l->command->name, word) != 0;)
      l->command++;
  }
}

static void offer(void *prefix, const char *word) {
  printf("%s%s\n", (const char *)prefix, word);
}

static bl_status offer_values(bl_arena *arena, const char *values, char *prefix, bl_error *error) {
  if (strcmp(values, BL_BACKENDS) == 0)
    return bl_list_names(BL_BACKEND_NAMES, offer, prefix, error);
  if (strcmp(values, BL_TYPES) == 0) {
    BL_TRY(bl_list_names(BL_MODULE_TYPES, offer, prefix, error));
    return bl_list_names(BL_SOURCE_TYPES, offer, prefix, error);
  }
  for (char *rest = bl_arena_printf(arena, "%s", values); rest && *rest;) {
    const char *word = strsep(&rest, " ");
    offer(strcmp(word, BL_FILES) == 0 ? "" : prefix, word);
  }
  return BL_OK;
}

/* One that belongs to no command, such as --help, stands in place of it. */
static void offer_options(const line *l) {
  for (const bl_option_def *o = BL_OPTIONS; o->name; o++) {
    if (l->command ? o->commands & 1U << (l->command - BL_COMMANDS) : !o->commands)
      offer("--", o->name);
  }
}

static bl_status offer_words(bl_arena *arena, const char *const *words, size_t n, bl_error *error) {
  const char *last = n ? words[n - 1] : "";
  line l = {0};
  for (size_t i = 0; i < n; i++) {
    if (i + 1 < n || strcmp(last, "=") == 0) read_word(&l, words[i]);
  }
  if (l.wants_value) return offer_values(arena, l.option->values, "", error);
  const bl_option_def *joined = strchr(last, '=') ? option_in(last) : NULL;
  if (joined && joined->values)
    return offer_values(arena, joined->values, bl_arena_printf(arena, "--%s=", joined->name),
                        error);
  if (*last == '-' || (l.command && l.n_operands && l.command != &BL_COMMANDS[BL_MERGE])) {
    offer_options(&l);
  } else if (!l.command) {
    for (const bl_command_def *c = BL_COMMANDS; c->name; c++) offer("", c->name);
  } else if (l.command->values) {
    return offer_values(arena, l.command->values, "", error);
  }
  return BL_OK;
}

bl_status bl_complete(bl_arena *arena, const bl_arguments *arguments, bl_error *error) {
  if (strcmp(arguments->operand, "words") == 0)
    return offer_words(arena, arguments->more, arguments->n_more, error);
  for (size_t i = 0; i < BL_COUNT(SCRIPTS) && !arguments->n_more; i++) {
    if (strcmp(arguments->operand, SCRIPTS[i].shell) != 0) continue;
    fputs(SCRIPTS[i].script, stdout);
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "completion needs %s", BL_COMMANDS[BL_COMPLETION].operand);
}
