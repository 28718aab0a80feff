/* Plan-time memory: many small allocations that are freed together. Not thread-safe.
 * The process aborts if the system refuses one, so event data and weights never go here. */
#ifndef BEAMLET_ARENA_H
#define BEAMLET_ARENA_H

#include <stddef.h>

#include "beamlet/status.h"

typedef struct bl_arena bl_arena;

BL_API bl_arena *bl_arena_new(void);
BL_API void bl_arena_free(bl_arena *arena);
/* Zeroed, and never NULL. */
BL_API void *bl_arena_alloc(bl_arena *arena, size_t count, size_t size)
    __attribute__((returns_nonnull));
BL_API char *bl_arena_printf(bl_arena *arena, const char *format, ...) BL_PRINTF(2, 3)
    __attribute__((returns_nonnull));
/* Returns `items`, moved if need be, with room for item number `count`. */
BL_API void *bl_arena_grow(bl_arena *arena, void *items, size_t count, size_t size)
    __attribute__((returns_nonnull));

#define BL_NEW(arena, type, count) ((type *)bl_arena_alloc(arena, count, sizeof(type)))

/* Appends a zeroed item to an array that only BL_PUSH has grown, and gives its address. */
#define BL_PUSH(arena, items, count)                                         \
  ((items) = (__typeof__(items))bl_arena_grow(arena, (void *)(items), count, \
                                              sizeof(__typeof__(*(items)))), \
   &(items)[(count)++])

#endif
