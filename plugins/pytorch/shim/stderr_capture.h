// AOTInductor's code prints why it failed, and returns only that it did.
#ifndef BEAMLET_SHIM_STDERR_CAPTURE_H
#define BEAMLET_SHIM_STDERR_CAPTURE_H

#include <string>

// While one of these exists, what its thread writes to std::cerr goes into `text` instead.
class StderrCapture {
 public:
  StderrCapture();
  ~StderrCapture();
  StderrCapture(const StderrCapture &) = delete;
  StderrCapture &operator=(const StderrCapture &) = delete;

  std::string text;
};

#endif
