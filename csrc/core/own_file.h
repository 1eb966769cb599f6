// A file that tickline keeps open. The profiled program may close any descriptor and reuse its
// number, so the descriptor is checked against the file's device and inode before each use.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <string>

namespace tickline {

class OwnFile {
 public:
  // Takes the same `flags` as open(). On failure, returns null with errno set.
  static std::shared_ptr<OwnFile> open(const std::string& path, int flags);

  // Takes ownership of a descriptor. Without a path, the file cannot be reopened if the program
  // closes it.
  explicit OwnFile(int descriptor, std::string path = {}, int flags = 0);
  OwnFile(const OwnFile&) = delete;
  OwnFile& operator=(const OwnFile&) = delete;
  ~OwnFile();

  // Call this before each use, and do not keep the result. If the program has closed the
  // descriptor, the file is reopened. If that fails, this returns -1 with errno set.
  int descriptor() const;

 private:
  bool is_ours(int descriptor) const;

  const std::string path_;
  const int flags_;
  mutable std::atomic<int> descriptor_;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace tickline
