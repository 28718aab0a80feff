/* The closing summary: the report, for people. */
#include <string.h>

#include "run/report.h"

static double number(const json_t *object, const char *key) {
  return json_number_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key) {
  const char *value = json_string_value(json_object_get(object, key));
  return value ? value : "-";
}

/* A module's own are the whole numbers that not every module has. */
static void print_counters(const char *name, json_t *module, FILE *out) {
  static const char *const COMMON[] = {"device", "calls", "input_bytes_copied",
                                       "nonfinite_outputs"};
  const char *key = NULL;
  json_t *value = NULL;
  bool any = false;
  json_object_foreach(module, key, value) {
    bool own = json_is_integer(value);
    for (size_t i = 0; i < BL_COUNT(COMMON); i++) own &= strcmp(key, COMMON[i]) != 0;
    if (!own) continue;
    if (!any) fprintf(out, "  %s:", name);
    fprintf(out, "%s %s %.0f", any ? "," : "", key, json_number_value(value));
    any = true;
  }
  if (any) fputc('\n', out);
}

static void print_cut_flow(const json_t *flow, FILE *out) {
  json_t *cut = NULL;
  size_t i = 0;
  json_array_foreach(flow, i, cut) {
    if (i == 0) {
      fprintf(out, "  %-16s %-12s %12s %12s %7s %10s  %s\n", "cut", "of", "seen", "passed", "",
              "missing", "condition");
    }
    double seen = number(cut, "seen");
    fprintf(out, "  %-16s %-12s %12.0f %12.0f %6.1f%% %10.0f  %s\n", text(cut, "name"),
            text(cut, "of"), seen, number(cut, "passed"),
            seen > 0 ? 100 * number(cut, "passed") / seen : 0, number(cut, "missing"),
            text(cut, "condition"));
  }
}

static void print_source(const json_t *report, FILE *out) {
  enum { MOST_NAMED = 8 };
  json_t *defaults = json_object_get(report, "defaults"), *value = NULL;
  const char *name = NULL;
  size_t count = 0;
  if (number(report, "resumed_from_event") > 0)
    fprintf(out, "  resumed from event %.0f\n", number(report, "resumed_from_event"));
  json_array_foreach(json_object_get(report, "skipped_files"), count, value) {
    fprintf(out, "  skipped %s\n", text(value, "reason"));
  }
  count = 0;
  json_object_foreach(defaults, name, value) {
    if (count++ == MOST_NAMED) break;
    fprintf(out, "  %s had its default in %.0f of the inputs\n", name, json_number_value(value));
  }
  if (count > MOST_NAMED) {
    fprintf(out, "  and so had %zu more columns\n", json_object_size(defaults) - MOST_NAMED);
  }
  json_object_foreach(json_object_get(report, "totals"), name, value) {
    if (json_is_string(value)) {
      fprintf(out, "  total %s: %s\n", name, json_string_value(value));
    } else {
      fprintf(out, "  total %s: %.15g\n", name, json_number_value(value));
    }
  }
}

static void print_modules(const json_t *report, FILE *out) {
  json_t *modules = json_object_get(report, "modules");
  const char *name = NULL;
  json_t *module = NULL;
  size_t i = 0;
  if (json_object_size(modules)) {
    fprintf(out, "  %-16s %-12s %-8s %-7s %10s %9s %13s%s\n", "module", "type", "backend", "engine",
            "calls", "seconds", "bytes copied",
            json_array_size(json_object_get(report, "devices")) ? "  device seconds" : "");
  }
  json_object_foreach(modules, name, module) {
    fprintf(out, "  %-16s %-12s %-8s %-7s %10.0f %9.3f %13.0f", name, text(module, "type"),
            text(module, "backend"), text(module, "engine"), number(module, "calls"),
            number(module, "seconds"), number(module, "input_bytes_copied"));
    if (json_object_get(module, "device_seconds"))
      fprintf(out, " %15.3f", number(module, "device_seconds"));
    fputc('\n', out);
  }
  json_object_foreach(modules, name, module) {
    if (number(module, "nonfinite_outputs") > 0) {
      fprintf(out, "  %s gave %.0f values that are NaN or infinite\n", name,
              number(module, "nonfinite_outputs"));
    }
    print_counters(name, module, out);
    if (json_object_get(module, "summary"))
      fprintf(out, "  %s: %s\n", name, text(module, "summary"));
    if (json_object_get(module, "why_cpu")) {
      fprintf(out, "  %s ran on the CPU: %s\n", name, text(module, "why_cpu"));
    }
  }
  json_array_foreach(json_object_get(report, "skipped_modules"), i, module) {
    fprintf(out, "  %s was skipped, since no sink needs it\n", json_string_value(module));
  }
}

static void print_device(const json_t *device, FILE *out) {
  fprintf(out, "  device %.0f", number(device, "device"));
  if (json_object_get(device, "why_unused")) {
    fprintf(out, " was not used: %s\n", text(device, "why_unused"));
    return;
  }
  fprintf(out, " (%s): %.0f batches in %.1f MiB; copies took %.3f s there and %.3f s back\n",
          text(device, "name"), number(device, "batches"),
          number(device, "peak_memory_bytes") / (1 << 20), number(device, "to_device_seconds"),
          number(device, "to_host_seconds"));
  if (number(device, "out_of_memory") == 0) return;
  fprintf(out, "    it ran out of memory, and went down to %.0f at once; lower `batch_events`\n",
          number(device, "batches_at_once"));
}

void bl_print_summary(const json_t *report, FILE *out) {
  const char *name = NULL;
  json_t *sink = NULL, *device = NULL;
  size_t i = 0;
  double threads = number(report, "threads");
  fprintf(out, "%.0f events in %.3f s (%.0f events/s) on %.0f thread%s; %.2f s in all, ",
          number(report, "events_read"), number(report, "loop_seconds"),
          number(report, "events_per_second"), threads, threads > 1 ? "s" : "",
          number(report, "total_seconds"));
  fprintf(out, "peak memory %.0f MiB\n", number(report, "peak_memory_bytes") / (1 << 20));
  print_source(report, out);
  print_modules(report, out);
  json_array_foreach(json_object_get(report, "devices"), i, device) print_device(device, out);
  if (json_object_get(report, "trace_cut_after")) {
    fprintf(out, "  the trace was full, and ends after %.1f s\n",
            number(report, "trace_cut_after"));
  }
  print_cut_flow(json_object_get(report, "cutflow"), out);
  json_object_foreach(json_object_get(report, "sinks"), name, sink) {
    fprintf(out, "  %s wrote %.0f events to %s\n", name, number(sink, "events_written"),
            text(sink, "file"));
  }
}

void bl_print_outcome(const json_t *report, FILE *out) {
  print_source(report, out);
  print_cut_flow(json_object_get(report, "cutflow"), out);
}
