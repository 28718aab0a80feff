#include "run/workers.h"

struct bl_task_group {
  bl_task task;
  void *context;
  size_t count, begun, ended;
  size_t failed; /* the lowest index that has failed, or `count` */
  bl_status status;
  bl_error *error;
  bl_task_group *next;
};

void bl_workers_sleep(bl_workers *workers) {
  workers->n_asleep++;
  pthread_cond_wait(&workers->changed, &workers->lock);
  workers->n_asleep--;
}

void bl_workers_wake(bl_workers *workers) {
  if (workers->n_asleep) pthread_cond_broadcast(&workers->changed);
}

static void run_one(bl_workers *workers, bl_task_group *group) {
  size_t index = group->begun++;
  if (group->begun == group->count) {
    bl_task_group **link = &workers->groups;
    while (*link != group) link = &(*link)->next;
    *link = group->next;
  }
  pthread_mutex_unlock(&workers->lock);
  bl_error error;
  bl_status status = group->task(group->context, index, &error);
  pthread_mutex_lock(&workers->lock);
  if (status != BL_OK && index < group->failed) {
    group->failed = index;
    group->status = status;
    *group->error = error;
  }
  if (++group->ended == group->count) bl_workers_wake(workers);
}

bool bl_workers_help(bl_workers *workers) {
  if (!workers->groups) return false;
  run_one(workers, workers->groups);
  return true;
}

bl_status bl_parallel(bl_workers *workers, size_t count, bl_task task, void *context,
                      bl_error *error) {
  if (!workers || count < 2) {
    for (size_t i = 0; i < count; i++) BL_TRY(task(context, i, error));
    return BL_OK;
  }
  bl_task_group group = {task, context, count, .failed = count, .error = error};
  pthread_mutex_lock(&workers->lock);
  group.next = workers->groups;
  workers->groups = &group;
  bl_workers_wake(workers);
  while (group.begun < count) run_one(workers, &group);
  while (group.ended < count) bl_workers_sleep(workers);
  pthread_mutex_unlock(&workers->lock);
  return group.status;
}
