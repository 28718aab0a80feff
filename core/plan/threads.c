/* How many threads a job may keep busy. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "plan/plan.h"

/* Slurm sets the first only if asked to. Then come HTCondor's, Grid Engine's, LSF's and two of PBS.
 */
static const char *const VARIABLES[] = {"SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE",
                                        "OMP_NUM_THREADS",     "NSLOTS",
                                        "LSB_DJOB_NUMPROC",    "NCPUS",
                                        "PBS_NUM_PPN"};

static long limit(long threads, long most) {
  return most > 0 && most < threads ? most : threads;
}

/* Reads up to two numbers. One that is absent, or "max", is 0. */
static void read_numbers(const char *folder, const char *name, long numbers[2]) {
  char path[4200];
  char line[64] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
  if (file) fclose(file);
  char *rest = NULL;
  numbers[0] = strtol(line, &rest, 10);
  numbers[1] = strtol(rest, NULL, 10);
}

/* A quota on any group above this process binds it too. */
static long limit_by_quota(long threads, const char *root, const char *group) {
  char folder[4096];
  snprintf(folder, sizeof folder, "%s%s", root, group);
  for (char *end = strchr(folder, '\0'); end >= folder + strlen(root); end = strrchr(folder, '/')) {
    long quota[2];
    long period[2];
    *end = '\0';
    read_numbers(folder, "cpu.max", quota);
    period[0] = quota[1];
    if (quota[0] <= 0) {
      read_numbers(folder, "cpu.cfs_quota_us", quota);
      read_numbers(folder, "cpu.cfs_period_us", period);
    }
    if (quota[0] > 0 && period[0] > 0) {
      threads = limit(threads, quota[0] > period[0] ? quota[0] / period[0] : 1);
    }
  }
  return threads;
}

static long limit_by_cgroups(long threads) {
  FILE *file = fopen("/proc/self/cgroup", "re");
  char line[2048];
  while (file && fgets(line, sizeof line, file)) {
    char *group = line;
    line[strcspn(line, "\n")] = '\0';
    strsep(&group, ":");
    const char *controllers = strsep(&group, ":");
    if (!group) continue;
    if (!*controllers) threads = limit_by_quota(threads, "/sys/fs/cgroup", group);
    if (strstr(controllers, "cpu,") || strcmp(controllers, "cpu") == 0 ||
        strstr(controllers, ",cpu")) {
      threads = limit_by_quota(threads, "/sys/fs/cgroup/cpu", group);
    }
  }
  if (file) fclose(file);
  return threads;
}

int bl_granted_threads(void) {
  cpu_set_t masks[8]; /* room for 8,192 cores */
  long threads = sched_getaffinity(0, sizeof masks, masks) ? 1 : CPU_COUNT_S(sizeof masks, masks);
  for (size_t i = 0; i < BL_COUNT(VARIABLES); i++) {
    const char *value = getenv(VARIABLES[i]);
    if (value) threads = limit(threads, strtol(value, NULL, 10));
  }
  return (int)limit_by_cgroups(threads);
}
