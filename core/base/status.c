#include "beamlet/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void bl_error_set(bl_error *error, const char *format, ...) {
  bl_error fresh; /* the arguments may include the old message */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(fresh.message, sizeof fresh.message, format, arguments);
  va_end(arguments);
  *error = fresh;
}

void bl_error_prefix(bl_error *error, const char *format, ...) {
  char prefix[sizeof error->message / 2];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(prefix, sizeof prefix, format, arguments);
  va_end(arguments);
  bl_error_set(error, "%s: %s", prefix, error->message);
}

void bl_error_append(bl_error *error, const char *format, ...) {
  size_t used = strlen(error->message);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
  va_end(arguments);
}
