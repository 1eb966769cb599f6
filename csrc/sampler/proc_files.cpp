#include "sampler/proc_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace tickline::sampler {

std::string read_proc_file(const std::string& path) { return ProcFile(path).read(); }

std::string read_link(const std::string& path) {
  char target[128];
  return std::string(target, std::max<ssize_t>(readlink(path.c_str(), target, sizeof target), 0));
}

ProcFile::~ProcFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::string ProcFile::read() {
  // The files of samples are numbered from 768, so keep those numbers free if the limit is low.
  static const long kMostKept = sysconf(_SC_OPEN_MAX) / 2;
  if (descriptor_ < 0) descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  char text[2048];
  ssize_t size = pread(descriptor_, text, sizeof text, 0);
  if (descriptor_ >= kMostKept) close(std::exchange(descriptor_, -1));
  return std::string(text, std::max<ssize_t>(size, 0));
}

}  // namespace tickline::sampler
