/* The commands and options as data, for the parser and for completion. */
#ifndef BEAMLET_CLI_GRAMMAR_H
#define BEAMLET_CLI_GRAMMAR_H

#include <stdbool.h>

/* What a word is completed from. Any other text is the words themselves, between spaces. */
#define BL_FILES ":files"
#define BL_TYPES ":types"
#define BL_BACKENDS ":backends"

/* Each table ends with {0}. */
typedef struct bl_command_def {
  const char *name;
  const char *operand; /* what it requires, if anything */
  const char *values;  /* of that */
  bool several;        /* it takes more operands */
} bl_command_def;

typedef struct bl_option_def {
  const char *name;
  const char *values; /* NULL if it takes none */
  unsigned commands;  /* a bit for each that takes it */
} bl_option_def;

extern const bl_command_def BL_COMMANDS[]; /* by bl_command */
extern const bl_option_def BL_OPTIONS[];

#endif
