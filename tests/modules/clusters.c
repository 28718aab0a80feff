/* Modules for the tests of stopping and resuming. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "beamlet/module.h"

typedef struct brake {
  bl_column number;
  int64_t from, microseconds;
  const char *flag, *sign;
} brake;

static bl_status brake_event(const void *self, void *state, const bl_event *event,
                             bl_error *error) {
  (void)state, (void)error;
  const brake *b = self;
  if (*(const int64_t *)bl_event_data(event, b->number) < b->from) return BL_OK;
  if (access(b->flag, F_OK) != 0) return BL_OK;
  FILE *sign = fopen(b->sign, "we");
  if (sign) fclose(sign);
  struct timespec left = {b->microseconds / 1000000, b->microseconds % 1000000 * 1000};
  while (nanosleep(&left, &left) != 0) continue;
  return BL_OK;
}

static const bl_module BRAKE = {
    .name = "brake",
    .description = "Is slow while a file exists",
    .params =
        (const bl_param[]){
            BL_PARAM(brake, number, INPUT, "numbers the events", .dtype = BL_I64, .per_event = true,
                     .fallback = "event"),
            BL_PARAM(brake, from, INT, "the least number that is slow", .fallback = "0"),
            BL_PARAM(brake, microseconds, INT, "for each event", .fallback = "2000"),
            BL_PARAM(brake, flag, TEXT, "that file", .fallback = "slow"),
            BL_PARAM(brake, sign, TEXT, "a file that it makes when it is slow",
                     .fallback = "braking"),
            {0},
        },
    .size = sizeof(brake),
    .side_effect = true,
    .event = brake_event,
};

typedef struct adder {
  bl_column of;
  const char *file;
  bool keeps;
  int64_t sum;
} adder;

static bl_status adder_setup(void *self, bl_setup *setup, bl_error *error) {
  (void)error;
  adder *a = self;
  if (a->keeps) bl_setup_keep(setup, &a->sum, sizeof a->sum);
  return BL_OK;
}

static bl_status adder_collect(void *self, bl_batch *batch, bl_error *error) {
  (void)error;
  adder *a = self;
  bl_tensor values = bl_batch_tensor(batch, a->of);
  for (int64_t i = 0; i < values.shape[0]; i++) a->sum += ((const int64_t *)values.data)[i];
  return BL_OK;
}

static bl_status adder_finish(void *self, bl_setup *setup, bl_error *error) {
  (void)setup;
  const adder *a = self;
  FILE *file = fopen(a->file, "we");
  if (file) fprintf(file, "%lld\n", (long long)a->sum);
  return file && fclose(file) == 0 ? BL_OK : BL_FAIL(error, BL_ERR_OUTPUT, "cannot write");
}

static const bl_module ADDER = {
    .name = "adder",
    .description = "Writes the sum of a column",
    .params =
        (const bl_param[]){
            BL_PARAM(adder, of, INPUT, "whole numbers", .dtype = BL_I64, .fallback = "event"),
            BL_PARAM(adder, file, NEW_FILE, "for the sum", .fallback = "sum.txt"),
            BL_PARAM(adder, keeps, BOOL, "whether checkpoints hold the sum", .fallback = "true"),
            {0},
        },
    .size = sizeof(adder),
    .side_effect = true,
    .setup = adder_setup,
    .collect = adder_collect,
    .finish = adder_finish,
};

BL_PLUGIN({BL_MODULE, &BRAKE}, {BL_MODULE, &ADDER});
