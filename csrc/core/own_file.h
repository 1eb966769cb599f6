// An open file of ours, inside a program that may close any descriptor and reuse its number.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <string>

namespace tickline {

class OwnFile {
 public:
  // Null, with errno set, on failure. `flags` are open()'s.
  static std::shared_ptr<OwnFile> open(const std::string& path, int flags);

  // Takes over a descriptor. Without a path, the file is lost if the program closes that.
  explicit OwnFile(int descriptor, std::string path = {}, int flags = 0);
  OwnFile(const OwnFile&) = delete;
  OwnFile& operator=(const OwnFile&) = delete;
  ~OwnFile();

  // Ask before each use. If the program has closed the descriptor, the file is opened again; where
  // that fails this gives -1, with errno set.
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
