/* Errors: a status code, and a message that the caller owns and each layer extends. */
#ifndef BEAMLET_STATUS_H
#define BEAMLET_STATUS_H

#ifdef __cplusplus
#define BL_API extern "C" __attribute__((visibility("default")))
#else
#define BL_API extern __attribute__((visibility("default")))
#endif
#define BL_MUST_USE __attribute__((warn_unused_result))
#define BL_PRINTF(text, first) __attribute__((format(printf, text, first)))
#define BL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The values are the program's exit codes. */
typedef enum bl_status {
  BL_OK = 0,
  BL_ERR_CONFIG = 2,
  BL_ERR_INPUT = 3,
  BL_ERR_MODULE = 4,
  BL_ERR_DEVICE = 5,
  BL_ERR_OUTPUT = 6,
  BL_ERR_STOPPED = 85
} bl_status;

typedef struct bl_error {
  char message[2048];
} bl_error;

BL_API void bl_error_set(bl_error *error, const char *format, ...) BL_PRINTF(2, 3);
/* Puts "TEXT: " before the message. */
BL_API void bl_error_prefix(bl_error *error, const char *format, ...) BL_PRINTF(2, 3);
BL_API void bl_error_append(bl_error *error, const char *format, ...) BL_PRINTF(2, 3);

/* `return BL_FAIL(error, BL_ERR_INPUT, "%s is truncated", path);` */
#define BL_FAIL(error, status, ...) (bl_error_set(error, __VA_ARGS__), (status))

/* Passes a failure up. */
#define BL_TRY(call)              \
  do {                            \
    bl_status bl_tried_ = (call); \
    if (bl_tried_ != BL_OK) {     \
      return bl_tried_;           \
    }                             \
  } while (0)

/* Passes a failure up, with this layer's context before the message. */
#define BL_TRY_IN(call, error, ...)        \
  do {                                     \
    bl_status bl_tried_ = (call);          \
    if (bl_tried_ != BL_OK) {              \
      bl_error_prefix(error, __VA_ARGS__); \
      return bl_tried_;                    \
    }                                      \
  } while (0)

#endif
