#include "cli/arguments.h"

#include <getopt.h>
#include <string.h>

#include "beamlet/param.h"
#include "cli/grammar.h"

const char BL_USAGE[] =
    "Beamlet runs PyTorch models over physics events.\n"
    "\n"
    "  beamlet run JOB.yaml [OPTION]...    run a job\n"
    "  beamlet check JOB.yaml [OPTION]...  check it against its files and models; print the plan\n"
    "  beamlet submit JOB.yaml --to slurm|condor --shards N [OPTION]...\n"
    "                                      submit the shards that are neither done nor queued\n"
    "  beamlet status JOB.yaml             show how far its shards are\n"
    "  beamlet merge OUTPUT SHARD_FILE...  join the shards' events, histograms or reports\n"
    "  beamlet inspect FILE [OPTION]...    show what an event file or a model holds\n"
    "  beamlet modules [TYPE]              list module types, or the parameters of one\n"
    "  beamlet new NAME                    write a folder with a module of your own\n"
    "  beamlet schema                      print the JSON Schema of job files, for editors\n"
    "  beamlet completion bash|zsh|fish    print a script that completes this command\n"
    "  beamlet --help | --version\n"
    "\n"
    "Options:\n"
    "  --set KEY=VALUE     change the job, as in modules.tagger.model=v2.pt2; may be repeated\n"
    "  --backend NAME      auto, cpu, cuda or hip\n"
    "  --threads N         by default, the cores that the job has been granted\n"
    "  --batch-events N    the most events in one batch\n"
    "  --skip-events N     leave out the first N events\n"
    "  --max-events N      stop after N events\n"
    "  --shard I/N         run part I of N, counted from 0\n"
    "  --max-seconds T     stop with a checkpoint after T seconds; the same command resumes\n"
    "  --overwrite         replace outputs that exist, and the checkpoint of another job\n"
    "  --report FILE.json  write counts and timings\n"
    "  --trace FILE.json   write a timeline of modules, streams and transfers, for Perfetto\n"
    "  --dot               for check: print the plan as a Graphviz graph\n"
    "  --dry-run           for submit: print what would be submitted\n"
    "  --json              for inspect and status: print JSON\n"
    "  --all               for inspect: list every column on a line of its own\n"
    "  --tree NAME         for inspect: which tree of a ROOT file\n"
    "\n"
    "Exit codes: 0 done, 2 usage or configuration, 3 input, 4 model or module, 5 device, "
    "6 output,\n"
    "85 stopped early with a checkpoint.\n";

const bl_command_def BL_COMMANDS[] = {
    [BL_RUN] = {.name = "run", "a job file", BL_FILES},
    [BL_CHECK] = {.name = "check", "a job file", BL_FILES},
    [BL_SUBMIT] = {.name = "submit", "a job file", BL_FILES},
    [BL_STATUS] = {.name = "status", "a job file", BL_FILES},
    [BL_MERGE] = {.name = "merge", "an output, and then the shards", BL_FILES, .several = true},
    [BL_INSPECT] = {.name = "inspect", "a file", BL_FILES},
    [BL_MODULES] = {.name = "modules", NULL, BL_TYPES},
    [BL_NEW_MODULE] = {.name = "new", "a name"},
    [BL_SCHEMA] = {.name = "schema"},
    [BL_COMPLETION] = {.name = "completion",
                       "a shell: bash, zsh or fish",
                       "bash zsh fish",
                       .several = true},
    [BL_HELP] = {.name = "help"},
    {0},
};

enum {
  SET,
  BACKEND,
  THREADS,
  BATCH,
  SKIP,
  MAX,
  SHARD,
  SECONDS,
  OVERWRITE,
  REPORT,
  TRACE,
  DOT,
  TO,
  SHARDS,
  DRY_RUN,
  JSON,
  ALL,
  TREE,
  VERSION,
  HELP,
  N_OPTIONS
};
/* Sets of commands. */
enum {
  RUNS = 1 << BL_RUN | 1 << BL_CHECK,
  SUBMIT = 1 << BL_SUBMIT,
  JOBS = RUNS | SUBMIT,
  INSPECT = 1 << BL_INSPECT
};
/* What getopt_long returns for option 0, which is no letter. */
enum { FIRST = 256 };

const bl_option_def BL_OPTIONS[N_OPTIONS + 1] = {
    [SET] = {"set", "", JOBS | 1 << BL_STATUS},
    [BACKEND] = {"backend", BL_BACKENDS, JOBS},
    [THREADS] = {"threads", "auto", JOBS},
    [BATCH] = {"batch-events", "auto", JOBS},
    [SKIP] = {"skip-events", "", JOBS},
    [MAX] = {"max-events", "", JOBS},
    [SHARD] = {"shard", "", RUNS},
    [SECONDS] = {"max-seconds", "", RUNS},
    [OVERWRITE] = {"overwrite", NULL, JOBS | 1 << BL_MERGE},
    [REPORT] = {"report", BL_FILES, RUNS},
    [TRACE] = {"trace", BL_FILES, RUNS},
    [DOT] = {"dot", NULL, 1 << BL_CHECK},
    [TO] = {"to", "slurm condor", SUBMIT},
    [SHARDS] = {"shards", "", SUBMIT},
    [DRY_RUN] = {"dry-run", NULL, SUBMIT},
    [JSON] = {"json", NULL, INSPECT | 1 << BL_STATUS},
    [ALL] = {"all", NULL, INSPECT},
    [TREE] = {"tree", "", INSPECT},
    [VERSION] = {"version", NULL, 0},
    [HELP] = {"help", NULL, 0},
};

static bl_status unknown_option(bl_arena *arena, const char *word, bl_error *error) {
  bl_nearest nearest = {.wanted = word};
  for (size_t i = 0; i < N_OPTIONS; i++) {
    bl_nearest_try(&nearest, bl_arena_printf(arena, "--%s", BL_OPTIONS[i].name));
  }
  bl_error_set(error, "unknown option '%s'", word);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

static bl_status read_count(const char *option, int64_t *count, bl_error *error) {
  if (bl_parse_int(optarg, count) && *count >= 0) return BL_OK;
  return BL_FAIL(error, BL_ERR_CONFIG, "%s takes a whole number, 0 or more, not '%s'", option,
                 optarg);
}

static bl_status read_shard(bl_arena *arena, bl_job_options *options, bl_error *error) {
  char *count = bl_arena_printf(arena, "%s", optarg), *index = strsep(&count, "/");
  if (count && bl_parse_int(index, &options->shard) && bl_parse_int(count, &options->n_shards) &&
      options->n_shards > 0) {
    return BL_OK;
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "--shard takes I/N, as in 3/8, not '%s'", optarg);
}

static bl_status check_use(int option, bl_command command, bl_error *error) {
  unsigned takers = BL_OPTIONS[option].commands;
  if (takers & 1U << command) return BL_OK;
  if (takers & (takers - 1)) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s does not take --%s", BL_COMMANDS[command].name,
                   BL_OPTIONS[option].name);
  }
  return BL_FAIL(error, BL_ERR_CONFIG, "--%s is for %s only", BL_OPTIONS[option].name,
                 BL_COMMANDS[__builtin_ctz(takers)].name);
}

static bl_status read_command(char **words, int n_words, bl_arguments *arguments, bl_error *error) {
  if (n_words == 0) return BL_FAIL(error, BL_ERR_CONFIG, "no command given\n\n%s", BL_USAGE);
  bl_nearest nearest = {.wanted = words[0]};
  for (bl_command command = 0; BL_COMMANDS[command].name; command++) {
    bl_nearest_try(&nearest, BL_COMMANDS[command].name);
    if (strcmp(words[0], BL_COMMANDS[command].name) != 0) continue;
    arguments->command = command;
    arguments->operand = n_words > 1 ? words[1] : NULL;
    arguments->more = (const char *const *)words + 2;
    arguments->n_more = n_words > 2 ? (size_t)n_words - 2 : 0;
    if (n_words > 2 && !BL_COMMANDS[command].several)
      return BL_FAIL(error, BL_ERR_CONFIG, "unexpected argument '%s'", words[2]);
    if (n_words >= 2 || !BL_COMMANDS[command].operand) return BL_OK;
    return BL_FAIL(error, BL_ERR_CONFIG, "%s needs %s", words[0], BL_COMMANDS[command].operand);
  }
  bl_error_set(error, "unknown command '%s'", words[0]);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

static bl_status read_option(bl_arena *arena, int option, bl_arguments *arguments,
                             const char **sets, bl_error *error) {
  static const char *const KEYS[] = {"", "backend=", "threads=", "batch_events="};
  bl_job_options *options = &arguments->options;
  switch (option) {
  case SKIP: return read_count("--skip-events", &options->skip_events, error);
  case MAX: options->limited = true; return read_count("--max-events", &options->max_events, error);
  case SHARD: return read_shard(arena, options, error);
  case SECONDS:
    if (bl_parse_float(optarg, &options->max_seconds) && options->max_seconds > 0) break;
    return BL_FAIL(error, BL_ERR_CONFIG, "--max-seconds takes a number above 0, not '%s'", optarg);
  case OVERWRITE: options->overwrite = true; break;
  case REPORT: options->report = optarg; break;
  case TRACE: options->trace = optarg; break;
  case DOT: arguments->dot = true; break;
  case TO: arguments->submit.to = optarg; break;
  case SHARDS:
    if (bl_parse_int(optarg, &arguments->submit.n_shards) && arguments->submit.n_shards > 0) break;
    return BL_FAIL(error, BL_ERR_CONFIG, "--shards takes a whole number above 0, not '%s'", optarg);
  case DRY_RUN: arguments->submit.dry_run = true; break;
  case JSON: arguments->inspect.json = true; break;
  case ALL: arguments->inspect.all = true; break;
  case TREE: arguments->inspect.tree = optarg; break;
  default: sets[options->n_sets++] = bl_arena_printf(arena, "%s%s", KEYS[option], optarg);
  }
  return BL_OK;
}

bl_status bl_arguments_parse(bl_arena *arena, int argc, char **argv, bl_arguments *arguments,
                             bl_error *error) {
  const char **sets = BL_NEW(arena, const char *, (size_t)argc);
  *arguments = (bl_arguments){.options.sets = sets};
  struct option known[N_OPTIONS + 1] = {0};
  bool given[N_OPTIONS] = {0};
  for (int i = 0; i < N_OPTIONS; i++)
    known[i] = (struct option){BL_OPTIONS[i].name, BL_OPTIONS[i].values != NULL, NULL, FIRST + i};
  for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
    int option = found == 'h' ? HELP : found - FIRST;
    if (found == ':') return BL_FAIL(error, BL_ERR_CONFIG, "%s needs a value", argv[optind - 1]);
    if (option < 0) {
      bool letter = optopt > 0 && optopt < FIRST;
      return unknown_option(
          arena, letter ? bl_arena_printf(arena, "-%c", optopt) : argv[optind - 1], error);
    }
    if (option >= VERSION) {
      arguments->command = option == HELP ? BL_HELP : BL_SHOW_VERSION;
      return BL_OK;
    }
    given[option] = true;
    BL_TRY(read_option(arena, option, arguments, sets, error));
  }
  BL_TRY(read_command(argv + optind, argc - optind, arguments, error));
  arguments->options.check_only = arguments->command == BL_CHECK;
  for (int i = 0; i < N_OPTIONS; i++) {
    if (given[i]) BL_TRY(check_use(i, arguments->command, error));
  }
  return BL_OK;
}
