/* Runs a model on numbers from standard input, without a job.
 *
 *   predict MODEL.pt2 ROWS < numbers
 *
 * The model has one float32 input, [rows, features]. Each of its outputs is printed on a line. */
#include <beamlet/predictor.h>
#include <stdio.h>
#include <stdlib.h>

static bl_status predict(bl_session *session, const bl_signature *signature, int64_t rows,
                         bl_error *error) {
  const bl_port_info *port = &signature->inputs[0];
  bl_tensor input = {.dtype = BL_F32, .rank = 2, .shape = {rows, port->shape[1]}};
  bl_tensor_make_dense(&input);
  float *numbers = input.data = calloc(bl_tensor_extent(&input) + 1, 1);
  char word[64];
  for (int64_t i = 0; numbers && i < bl_tensor_count(&input) && scanf("%63s", word) == 1; i++) {
    numbers[i] = strtof(word, NULL);
  }
  const bl_tensor *outputs = NULL;
  bl_status status = numbers ? bl_session_run(session, &port->name, &input, 1, &outputs, error)
                             : BL_FAIL(error, BL_ERR_INPUT, "too many rows");
  free(numbers);
  for (size_t o = 0; status == BL_OK && o < signature->n_outputs; o++) {
    for (int64_t i = 0; outputs[o].dtype == BL_F32 && i < bl_tensor_count(&outputs[o]); i++) {
      printf("%.9g ", ((const float *)outputs[o].data)[i]);
    }
    printf("\n");
  }
  return status;
}

int main(int argc, char **argv) {
  if (argc != 3) return fputs("usage: predict MODEL.pt2 ROWS < numbers\n", stderr), BL_ERR_CONFIG;
  bl_error error;
  bl_predictor *predictor = NULL;
  bl_status status = bl_predictor_new(argv[1], NULL, &predictor, &error);
  if (status == BL_OK) {
    bl_session *session = bl_session_new(predictor); /* one for each thread */
    status = predict(session, bl_predictor_describe(predictor), strtoll(argv[2], NULL, 10), &error);
    bl_session_free(session);
  }
  bl_predictor_free(predictor);
  if (status != BL_OK) fprintf(stderr, "%s\n", error.message);
  return (int)status;
}
