#include "sampler/code_cache.h"

#include <filesystem>
#include <utility>

namespace tickline::sampler {
namespace {

// About 40 MB. A program that keeps generating code would otherwise make the cache grow for ever.
constexpr size_t kMostUnits = 2 << 20, kUnitsPerEntry = 32;
constexpr int32_t kMostSlots = 1 << 20;
constexpr size_t kComparedBytes = 96;

Code::Role role_of(std::string_view name, std::string_view path) {
  using enum Code::Role;
  if (is_import_function(name, path)) return kImport;
  if (name == "BaseProcess._bootstrap") return kStartsWorker;
  if (path.find("/asyncio/") != path.npos || path.find("/trio/") != path.npos) return kEventLoop;
  return path.ends_with("/subprocess.py") ? kSubprocess : kPlain;
}

}  // namespace

CodeCache::CodeCache(const Objects& objects, const Subject& subject)
    : objects_(objects), sys_dict_(subject.sys_dict), path_key_(subject.path_key) {
  std::vector<std::string> texts = texts_of(subject);
  main_file_ = texts[Subject::kMainFile];
  roots_ = {texts[Subject::kTicklineFolder], {texts.begin() + Subject::kLibraries, texts.end()}};
  objects.memory.read(objects.layout.opcodes, opcodes_.data(), sizeof opcodes_);
}

void CodeCache::begin_sample() {
  ++sample_;
  unchecked_.clear();
  if (units_ < kMostUnits) return;
  codes_.clear();
  relative_paths_.clear();
  units_ = 0;
}

bool CodeCache::check_sample() {
  std::vector<Copy> copies;
  for (Address address : unchecked_) {
    copies.emplace_back(address, objects_.layout.code.size);
    for (const Copy& part : codes_[address]->contents)
      copies.emplace_back(part.address, part.bytes.size());
  }
  objects_.memory.read_each(copies);
  bool are_all_true = true;
  auto copy = copies.begin();
  for (Address address : unchecked_) {
    const Code& code = *codes_[address];
    bool is_true = identity_in(*copy++) == code.identity;
    for (const Copy& part : code.contents) is_true &= copy++->bytes == part.bytes;
    if (!is_true) codes_.erase(address);
    are_all_true &= is_true;
  }
  unchecked_.clear();
  return are_all_true;
}

Code* CodeCache::find(Address address) {
  auto known = codes_.find(address);
  if (known == codes_.end()) {
    std::unique_ptr<Code> code = load(address);
    if (!code) return nullptr;
    units_ += code->instructions.size() + kUnitsPerEntry;
    known = codes_.emplace(address, std::move(code)).first;
  }
  // A new entry is checked too. If its object died while it was being read, the memory of its names
  // may by then have held any of the program's strings.
  if (std::exchange(known->second->used_in, sample_) != sample_) unchecked_.push_back(address);
  return known->second.get();
}

// All zeros unless `head` is that of a living code object.
std::array<Address, 7> CodeCache::identity_in(const Copy& head) const {
  const tickline_layout& layout = objects_.layout;
  // The allocator overwrites the count of references of a freed object with a pointer, or with
  // null.
  Address references = head.at(layout.object.references);
  bool is_freed = layout.object.references != TICKLINE_ABSENT &&
                  (references == 0 || (references >> 32 != 0 && references >> 48 == 0));
  if (head.at(layout.object.type) != layout.types.code || is_freed) return {};
  return {head.at(layout.object.length),
          head.at(layout.code.file),
          head.at(layout.code.name),
          head.at(layout.code.names),
          head.at(layout.code.lines),
          head.at<uint32_t>(layout.code.first_line),
          head.at<uint32_t>(layout.code.version)};
}

std::unique_ptr<Code> CodeCache::load(Address address) {
  const RemoteMemory& memory = objects_.memory;
  const auto& fields = objects_.layout.code;
  Copy head = memory.copy(address, fields.size);
  auto code = std::make_unique<Code>();
  code->identity = identity_in(head);
  if (code->identity == decltype(code->identity){}) return nullptr;

  Copy units =
      memory.copy(address + fields.size, head.at(objects_.layout.object.length) * kUnitBytes);
  std::string path = objects_.text(head.at(fields.file));
  auto stack_size = head.at<int32_t>(fields.stack_size),
       words = head.at<int32_t>(fields.frame_words);
  code->locals = head.at<int32_t>(fields.locals);
  auto is_sane = [](int32_t slots) { return slots >= 0 && slots < kMostSlots; };
  if (units.bytes.empty() || !is_sane(stack_size) || !is_sane(words) || !is_sane(code->locals)) {
    return nullptr;
  }
  code->frame_bytes =
      words ? words * sizeof(Address)
            : objects_.layout.frame.size + (code->locals + stack_size) * sizeof(Address);
  code->name = objects_.text(head.at(fields.name));
  code->first_line = head.at<int32_t>(fields.first_line);
  code->first_traceable = head.at<int32_t>(fields.first_traceable);
  code->names = head.at(fields.names);
  code->is_coroutine = head.at<int32_t>(fields.flags) & fields.coroutine_mask;
  std::string lines = objects_.bytes(head.at(fields.lines));
  std::string handlers = objects_.bytes(head.at(fields.handlers));
  code->instructions =
      decode_instructions({units.bytes, lines, handlers, code->first_line, stack_size}, opcodes_);
  classify(*code, path);

  // Python 3.11 does not number its code objects, and code that is compiled in a loop tends to get
  // the very same addresses for its parts. Libraries' files stay loaded, and need no such check.
  if (fields.version == TICKLINE_ABSENT && (code->is_users || path.starts_with('<'))) {
    auto keep = [&](Address from, size_t size) {
      code->contents.push_back(memory.copy(from, std::min(size, kComparedBytes)));
    };
    size_t skipped = path.size() - std::min(path.size(), kComparedBytes);
    keep(head.at(fields.name) + objects_.layout.str.ascii_data, code->name.size());
    keep(head.at(fields.file) + objects_.layout.str.ascii_data + skipped, path.size());
    keep(head.at(fields.lines) + objects_.layout.object.bytes, lines.size());
  }
  return code;
}

void CodeCache::classify(Code& code, const std::string& path) {
  bool is_ours = roots_.is_ticklines(path), is_librarys = roots_.is_librarys(path);
  // Generated code, such as a dataclass's __init__, has no line that a user could change. Its time
  // goes to the line that called it.
  bool is_typed =
      path == main_file_ || path.starts_with("<ipython-input") || path.starts_with("<python-input");
  code.is_users = !is_ours && !is_librarys && (is_typed || !path.starts_with('<'));
  code.role = is_ours       ? Code::Role::kTickline
              : is_librarys ? role_of(code.name, path)
                            : Code::Role::kPlain;
  auto [known, is_new] = relative_paths_.try_emplace(path);
  if (is_new) known->second = relative_to_search_path(path);
  code.file = known->second;
}

std::string CodeCache::relative_to_search_path(const std::string& path) const {
  std::string_view shortest = path;
  Address search_path = 0;
  for (auto [key, value] : objects_.dict_items(sys_dict_)) {
    if (key == path_key_) search_path = value;
  }
  for (Address entry : objects_.list_items(search_path)) {
    std::string folder = objects_.text(entry);
    if (folder.empty()) {  // which stands for the current directory
      std::error_code ignored;
      folder = std::filesystem::read_symlink(
          "/proc/" + std::to_string(objects_.memory.pid()) + "/cwd", ignored);
    }
    shortest = std::min(shortest, relative_to(folder, path), is_shorter);
  }
  return std::string(shortest);
}

}  // namespace tickline::sampler
