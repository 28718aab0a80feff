#include "stderr_capture.h"

#include <iostream>

namespace {

thread_local std::string *captured = nullptr;

class Diverter : public std::streambuf {
 public:
  Diverter() : original_(std::cerr.rdbuf(this)) {}
  ~Diverter() override { std::cerr.rdbuf(original_); }

 protected:
  std::streamsize xsputn(const char *text, std::streamsize n) override {
    if (!captured) return original_->sputn(text, n);
    captured->append(text, static_cast<size_t>(n));
    return n;
  }

  int_type overflow(int_type c) override {
    char byte = traits_type::to_char_type(c);
    if (c != traits_type::eof()) xsputn(&byte, 1);
    return traits_type::not_eof(c);
  }

 private:
  std::streambuf *original_;
};

} // namespace

StderrCapture::StderrCapture() {
  static Diverter diverter;
  captured = &text;
}

StderrCapture::~StderrCapture() {
  captured = nullptr;
}
