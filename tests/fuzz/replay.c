/* Runs the fuzz target on files, without libFuzzer. A crash is the failure. */
#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
  static uint8_t data[1 << 20];
  for (int i = 1; i < argc; i++) {
    FILE *file = fopen(argv[i], "rb");
    if (!file) return 1;
    size_t size = fread(data, 1, sizeof data, file);
    fclose(file);
    puts(argv[i]);
    LLVMFuzzerTestOneInput(data, size);
  }
  return argc < 2;
}
