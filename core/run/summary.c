/* The closing summary: the report, for people. */
#include "run/report.h"

static double number(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
  const char *value = json_string_value(json_object_get(object, key));
  return value ? value : "-";
}

static void print_modules(const json_t *report, FILE *out) {
  json_t *modules = json_object_get(report, "modules");
  const char *name = NULL;
  json_t *module = NULL;
  size_t i = 0;
  if (json_object_size(modules)) {
    fprintf(out, "  %-16s %-12s %-8s %-7s %10s %9s %13s\n", "module", "type", "backend", "engine",
            "calls", "seconds", "bytes copied");
  }
  json_object_foreach(modules, name, module) {
    fprintf(out, "  %-16s %-12s %-8s %-7s %10.0f %9.3f %13.0f\n", name, text(module, "type"),
            text(module, "backend"), text(module, "engine"), number(module, "calls"),
            number(module, "seconds"), number(module, "input_bytes_copied"));
  }
  json_object_foreach(modules, name, module) {
    if (number(module, "nonfinite_outputs") > 0) {
      fprintf(out, "  %s gave %.0f values that are NaN or infinite\n", name,
              number(module, "nonfinite_outputs"));
    }
    if (json_object_get(module, "why_cpu")) {
      fprintf(out, "  %s ran on the CPU: %s\n", name, text(module, "why_cpu"));
    }
  }
  json_array_foreach(json_object_get(report, "skipped_modules"), i, module) {
    fprintf(out, "  %s was skipped, since no sink needs it\n", json_string_value(module));
  }
}

void bl_print_summary(const json_t *report, FILE *out) {
  const char *name = NULL;
  json_t *sink = NULL;
  double threads = number(report, "threads");
  fprintf(out, "%.0f events in %.3f s (%.0f events/s) on %.0f thread%s; %.2f s in all, ",
          number(report, "events_read"), number(report, "loop_seconds"),
          number(report, "events_per_second"), threads, threads > 1 ? "s" : "",
          number(report, "total_seconds"));
  fprintf(out, "peak memory %.0f MiB\n", number(report, "peak_memory_bytes") / (1 << 20));
  print_modules(report, out);
  json_object_foreach(json_object_get(report, "sinks"), name, sink) {
    fprintf(out, "  %s wrote %.0f events to %s\n", name, number(sink, "events_written"),
            text(sink, "file"));
  }
}
