#include "beamlet/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each allocation is one of the system's, so that sanitizers see its bounds. */
typedef struct link {
  _Alignas(max_align_t) struct link *next;
} link;

struct bl_arena {
  link *first;
};

static void *must_have(void *memory) {
  if (!memory) {
    fputs("beamlet: out of memory\n", stderr);
    abort();
  }
  return memory;
}

bl_arena *bl_arena_new(void) {
  return must_have(calloc(1, sizeof(bl_arena)));
}

void bl_arena_free(bl_arena *arena) {
  while (arena && arena->first) {
    link *next = arena->first->next;
    free(arena->first);
    arena->first = next;
  }
  free(arena);
}

void *bl_arena_alloc(bl_arena *arena, size_t count, size_t size) {
  link *fresh = must_have(
      size && count > SIZE_MAX / 2 / size ? NULL : calloc(1, sizeof(link) + count * size));
  fresh->next = arena->first;
  arena->first = fresh;
  return fresh + 1;
}

char *bl_arena_printf(bl_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *text = bl_arena_alloc(arena, size, 1);
  va_start(arguments, format);
  vsnprintf(text, size, format, arguments);
  va_end(arguments);
  return text;
}

void *bl_arena_grow(bl_arena *arena, void *items, size_t count, size_t size) {
  /* The capacity is the next power of two, so an array is full when its count is one. */
  if (count & (count - 1)) return items;
  void *larger = bl_arena_alloc(arena, count ? 2 * count : 1, size);
  return count ? memcpy(larger, items, count * size) : larger;
}
