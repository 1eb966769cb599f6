// Reads the small files of /proc.
#pragma once

#include <string>

namespace tickline::sampler {

// Both return "" on failure. A long file is cut off.
std::string read_proc_file(const std::string& path);
std::string read_link(const std::string& path);

// A file that is read in every round. It stays open, which makes each read three times as cheap,
// unless the sampler is running out of descriptors.
class ProcFile {
 public:
  explicit ProcFile(std::string path) : path_(std::move(path)) {}
  ProcFile(const ProcFile&) = delete;
  ProcFile& operator=(const ProcFile&) = delete;
  ~ProcFile();

  std::string read();

 private:
  const std::string path_;
  int descriptor_ = -1;
};

}  // namespace tickline::sampler
