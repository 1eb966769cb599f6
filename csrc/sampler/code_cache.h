// What has been read of a process's code objects, by address. An address is reused once its object
// dies, so each sample checks the entries that it used.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/code_names.h"
#include "core/record.h"
#include "sampler/bytecode.h"
#include "sampler/objects.h"
#include "sampler/subject.h"

namespace tickline::sampler {

struct Code {
  // The libraries whose frames change what a sample means.
  enum class Role { kPlain, kImport, kStartsWorker, kEventLoop, kSubprocess, kTickline };

  std::string name, file;
  int32_t first_line, first_traceable, locals;
  size_t frame_bytes;
  Address names;
  Role role;
  bool is_users, is_coroutine;
  std::vector<Instruction> instructions;
  NameId stored_as = kNoName;

  std::array<Address, 7> identity;  // the fields of the object that never change
  std::vector<Copy> contents;       // where those fields are too few to tell two objects apart
  uint64_t used_in = 0;
};

class CodeCache {
 public:
  CodeCache(const Objects& objects, const Subject& subject);

  // The pointers that find() has returned are valid until the next call of either of these two.
  void begin_sample();
  // Forgets the entries found in this sample that are no longer true. Returns false if there was
  // any.
  bool check_sample();

  // Returns null if there is no code object there.
  Code* find(Address address);

  Opcodes opcodes() const { return opcodes_; }

 private:
  std::unique_ptr<Code> load(Address address);
  std::array<Address, 7> identity_in(const Copy& head) const;
  void classify(Code& code, const std::string& path);
  std::string relative_to_search_path(const std::string& path) const;

  const Objects& objects_;
  const Address sys_dict_, path_key_;
  CodeRoots roots_;
  std::string main_file_;
  std::array<tickline_opcode, 256> opcodes_{};
  std::unordered_map<Address, std::unique_ptr<Code>> codes_;
  std::unordered_map<std::string, std::string> relative_paths_;
  size_t units_ = 0;
  uint64_t sample_ = 0;
  std::vector<Address> unchecked_;
};

}  // namespace tickline::sampler
