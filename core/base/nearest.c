/* Suggestions for mistyped names. */
#include <ctype.h>
#include <string.h>

#include "beamlet/param.h"

enum { LONGEST = 96 };

/* Case, and a dot for an underscore, are the commonest slips, and cost nothing. */
static int fold(char c) {
  return c == '.' ? '_' : tolower((unsigned char)c);
}

static size_t least(size_t a, size_t b) {
  return a < b ? a : b;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
  size_t n = strnlen(a, LONGEST);
  size_t m = strnlen(b, LONGEST);
  size_t rows[3][LONGEST + 1] = {{0}};
  for (size_t i = 0; i <= n; i++) {
    size_t *row = rows[i % 3];
    const size_t *above = rows[(i + 2) % 3];
    for (size_t j = 0; j <= m; j++) {
      if (i == 0 || j == 0) {
        row[j] = i + j;
        continue;
      }
      row[j] =
          least(least(above[j], row[j - 1]) + 1, above[j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = least(row[j], rows[(i + 1) % 3][j - 2] + 1);
      }
    }
  }
  return rows[n % 3][m];
}

void bl_nearest_try(bl_nearest *nearest, const char *candidate) {
  size_t distance = edit_distance(nearest->wanted, candidate);
  if (!nearest->best || distance < nearest->distance) {
    nearest->best = candidate;
    nearest->distance = distance;
  }
}

void bl_nearest_suggest(const bl_nearest *nearest, bl_error *error) {
  if (nearest->best) bl_error_append(error, "; did you mean '%s'?", nearest->best);
}
