#include "cli/arguments.h"

#include <getopt.h>
#include <string.h>

#include "beamlet/param.h"

const char BL_USAGE[] =
    "Beamlet runs PyTorch models over physics events.\n"
    "\n"
    "  beamlet run JOB.yaml [OPTION]...    run a job\n"
    "  beamlet check JOB.yaml [OPTION]...  check it against its files and models; print the plan\n"
    "  beamlet inspect FILE [OPTION]...    show what an event file or a model holds\n"
    "  beamlet modules [TYPE]              list module types, or the parameters of one\n"
    "  beamlet new NAME                    write a folder with a module of your own\n"
    "  beamlet --help | --version\n"
    "\n"
    "Options:\n"
    "  --set KEY=VALUE     change the job, as in modules.tagger.model=v2.pt2; may be repeated\n"
    "  --backend NAME      auto, cpu, cuda or hip\n"
    "  --threads N         by default, the cores that the job has been granted\n"
    "  --batch-events N    the most events in one batch\n"
    "  --skip-events N     leave out the first N events\n"
    "  --max-events N      stop after N events\n"
    "  --overwrite         replace outputs that exist\n"
    "  --report FILE.json  write counts and timings\n"
    "  --trace FILE.json   write a timeline of modules, streams and transfers, for Perfetto\n"
    "  --dot               for check: print the plan as a Graphviz graph\n"
    "  --json              for inspect: print JSON\n"
    "  --all               for inspect: list every column on a line of its own\n"
    "  --tree NAME         for inspect: which tree of a ROOT file\n"
    "\n"
    "Exit codes: 0 done, 2 usage or configuration, 3 input, 4 model or module, 5 device, "
    "6 output.\n";

static const struct {
  const char *name;
  const char *operand; /* what it requires, if anything */
} COMMANDS[] = {
    [BL_RUN] = {"run", "a job file"},     [BL_CHECK] = {"check", "a job file"},
    [BL_INSPECT] = {"inspect", "a file"}, [BL_MODULES] = {"modules", NULL},
    [BL_NEW_MODULE] = {"new", "a name"},  [BL_HELP] = {"help", NULL},
};

enum { SET = 256, BACKEND, THREADS, BATCH, SKIP, MAX, OVERWRITE, REPORT, TRACE, DOT, VERSION };
enum { JSON = VERSION + 1, ALL, TREE }; /* for inspect */

static const struct option OPTIONS[] = {
    {"set", required_argument, NULL, SET},
    {"backend", required_argument, NULL, BACKEND},
    {"threads", required_argument, NULL, THREADS},
    {"batch-events", required_argument, NULL, BATCH},
    {"skip-events", required_argument, NULL, SKIP},
    {"max-events", required_argument, NULL, MAX},
    {"overwrite", no_argument, NULL, OVERWRITE},
    {"report", required_argument, NULL, REPORT},
    {"trace", required_argument, NULL, TRACE},
    {"dot", no_argument, NULL, DOT},
    {"json", no_argument, NULL, JSON},
    {"all", no_argument, NULL, ALL},
    {"tree", required_argument, NULL, TREE},
    {"version", no_argument, NULL, VERSION},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bl_status unknown_option(bl_arena *arena, const char *word, bl_error *error) {
  bl_nearest nearest = {.wanted = word};
  for (const struct option *option = OPTIONS; option->name; option++) {
    bl_nearest_try(&nearest, bl_arena_printf(arena, "--%s", option->name));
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

static bl_status read_command(char **words, int n_words, bl_arguments *arguments, bl_error *error) {
  if (n_words == 0) return BL_FAIL(error, BL_ERR_CONFIG, "no command given\n\n%s", BL_USAGE);
  bl_nearest nearest = {.wanted = words[0]};
  for (bl_command command = 0; command < BL_COUNT(COMMANDS); command++) {
    bl_nearest_try(&nearest, COMMANDS[command].name);
    if (strcmp(words[0], COMMANDS[command].name) != 0) continue;
    arguments->command = command;
    arguments->operand = n_words > 1 ? words[1] : NULL;
    if (n_words > 2) return BL_FAIL(error, BL_ERR_CONFIG, "unexpected argument '%s'", words[2]);
    if (n_words == 2 || !COMMANDS[command].operand) return BL_OK;
    return BL_FAIL(error, BL_ERR_CONFIG, "%s needs %s", words[0], COMMANDS[command].operand);
  }
  bl_error_set(error, "unknown command '%s'", words[0]);
  bl_nearest_suggest(&nearest, error);
  return BL_ERR_CONFIG;
}

bl_status bl_arguments_parse(bl_arena *arena, int argc, char **argv, bl_arguments *arguments,
                             bl_error *error) {
  static const char *const KEYS[] = {"", "backend=", "threads=", "batch_events="};
  const char **sets = BL_NEW(arena, const char *, (size_t)argc);
  *arguments = (bl_arguments){.options.sets = sets};
  bl_job_options *options = &arguments->options;
  const char *for_jobs = NULL, *for_inspect = NULL; /* the last option given of each kind */
  for (int option, at = 0; (option = getopt_long(argc, argv, ":h", OPTIONS, &at)) != -1;) {
    *(option >= JSON ? &for_inspect : &for_jobs) = OPTIONS[at].name;
    switch (option) {
    case SET:
    case BACKEND:
    case THREADS:
    case BATCH:
      sets[options->n_sets++] = bl_arena_printf(arena, "%s%s", KEYS[option - SET], optarg);
      break;
    case SKIP: BL_TRY(read_count("--skip-events", &options->skip_events, error)); break;
    case MAX:
      options->limited = true;
      BL_TRY(read_count("--max-events", &options->max_events, error));
      break;
    case OVERWRITE: options->overwrite = true; break;
    case REPORT: options->report = optarg; break;
    case TRACE: options->trace = optarg; break;
    case DOT: arguments->dot = true; break;
    case JSON: arguments->inspect.json = true; break;
    case ALL: arguments->inspect.all = true; break;
    case TREE: arguments->inspect.tree = optarg; break;
    case VERSION: arguments->command = BL_SHOW_VERSION; return BL_OK;
    case 'h': arguments->command = BL_HELP; return BL_OK;
    case ':': return BL_FAIL(error, BL_ERR_CONFIG, "%s needs a value", argv[optind - 1]);
    default:
      return unknown_option(
          arena,
          optopt > 0 && optopt < SET ? bl_arena_printf(arena, "-%c", optopt) : argv[optind - 1],
          error);
    }
  }
  BL_TRY(read_command(argv + optind, argc - optind, arguments, error));
  options->check_only = arguments->command == BL_CHECK;
  if (for_jobs && arguments->command > BL_CHECK) {
    return BL_FAIL(error, BL_ERR_CONFIG, "%s does not take --%s", argv[optind], for_jobs);
  }
  if (for_inspect && arguments->command != BL_INSPECT) {
    return BL_FAIL(error, BL_ERR_CONFIG, "--%s is for inspect only", for_inspect);
  }
  if (arguments->dot && !options->check_only) {
    return BL_FAIL(error, BL_ERR_CONFIG, "--dot is for check only");
  }
  return BL_OK;
}
