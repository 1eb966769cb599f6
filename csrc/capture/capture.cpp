#include "capture/capture.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <tuple>
#include <utility>

#include "core/platform.h"
#include "core/sample_record.h"

namespace tickline {
namespace {

// Every block of a file starts at a multiple of this, whatever the writer's page size.
constexpr uint64_t kBlockAlignment = 4096;
constexpr uint64_t kLargestBlock = 2 * kMaxTextBytes;

// A file up to this size is read whole and then closed, so that thousands of short-lived child
// processes do not each hold a descriptor open.
constexpr uint64_t kSmallFile = 1 << 20;

void validate_header(const CaptureHeader& header) {
  if (std::string_view(header.magic, sizeof header.magic) != CaptureHeader::kMagic) {
    throw CaptureError("it is not a tickline capture file");
  }
  if (header.version > kCaptureVersion) {
    throw CaptureError("it has capture format " + std::to_string(header.version) +
                       ", and this release reads up to " + std::to_string(kCaptureVersion) +
                       "; upgrade tickline");
  }
  bool sane_rate = header.ns_per_tick > 1e-3 && header.ns_per_tick < 1e4;
  bool sane_layout = header.first_block > 0 && header.first_block % kBlockAlignment == 0;
  bool sane_start = header.start_unix_ns >= 0 && header.start_unix_ns < int64_t{1} << 62;
  if (header.version == 0 || !sane_rate || !sane_layout || !sane_start) {
    throw CaptureError("its header is damaged");
  }
}

bool is_valid(const BlockHeader& block) {
  return block.magic == BlockHeader::kMagic && block.bytes > 0 && block.bytes <= kLargestBlock &&
         block.bytes % kBlockAlignment == 0;
}

void merge_overwrite_counts(CaptureHeader& header, const CaptureHeader& later) {
  header.overwritten_spans = std::max(header.overwritten_spans, later.overwritten_spans);
  header.overwritten_marks = std::max(header.overwritten_marks, later.overwritten_marks);
  header.last_id_overwritten = std::max(header.last_id_overwritten, later.last_id_overwritten);
}

bool has_writer(int file) {
  if (flock(file, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(file, LOCK_UN);
  return false;
}

}  // namespace

bool is_of_ended_child(const std::string& path) {
  auto file = OwnFile::open(path, O_RDONLY | O_NONBLOCK);
  CaptureHeader header{};
  return file && pread(file->descriptor(), &header, sizeof header, 0) == sizeof header &&
         header.is_child && !has_writer(file->descriptor());
}

Capture::Capture(Contents contents) : file_(std::move(contents.file)) {
  // Read through the writer's descriptor, because the path may have been deleted, or this process
  // may have lost permission to open it.
  if (file_ && file_->descriptor() < 0) {
    contents.header.failure = errno;
    file_.reset();
  }
  if (file_) read_file();
  CaptureHeader stored = std::exchange(header_, contents.header);
  merge_overwrite_counts(header_, stored);
  cutoff_ = contents.cutoff;
  is_cut_short_ = false;
  for (auto& block : contents.blocks) blocks_.push_back({block->header, block, 0});
  open_samples(contents.samples_path);
}

Capture::Capture(const std::string& path) : file_(OwnFile::open(path, O_RDONLY | O_NONBLOCK)) {
  if (!file_) throw CaptureError(std::strerror(errno));
  read_file();
  if (path.ends_with(kCaptureSuffix)) open_samples(samples_path_of(path));
}

void Capture::open_samples(const std::string& path) try {
  if (access(path.c_str(), F_OK) == 0) samples_ = std::make_shared<Capture>(path);
} catch (const EmptyCapture&) {
  // The sampler has only just created it.
} catch (const CaptureError& error) {
  samples_problem_ = error.what();
}

// The file is read instead of mapped. If it shrank under a mapping, this process would get SIGBUS.
void Capture::read_file() {
  int file = file_->descriptor();
  is_live_ = has_writer(file);
  ssize_t size = pread(file, &header_, sizeof header_, 0);
  if (size == 0) throw EmptyCapture();
  if (size < 0) throw CaptureError(std::strerror(errno));
  validate_header(header_);
  if (size != sizeof header_) throw CaptureError("its header is cut off");

  if (header_.stop) {
    cutoff_ = header_.stop;
  } else if (!is_live_ || header_.boot != platform::boot_id()) {
    is_cut_short_ = true;
  } else {
    // The cycle counter is of no use here, since this process does not know the writer's shift.
    recording_for_ns_ = clock::nanoseconds(CLOCK_MONOTONIC) - header_.start.nanoseconds;
    cut_at_present(header_.ns_per_tick);
  }
  list_blocks();
  // Read the header again, so that its counts include blocks that were overwritten during listing.
  if (CaptureHeader later; is_live_ && read_exactly(&later, sizeof later, 0)) {
    merge_overwrite_counts(header_, later);
  }
  if (bytes() <= kSmallFile) load_blocks();
}

void Capture::cut_at_present(double ns_per_tick) {
  if (samples_) samples_->cut_at_present(ns_per_tick);
  if (!recording_for_ns_) return;
  double ticks = std::clamp(static_cast<double>(*recording_for_ns_) / ns_per_tick, 0.0, 0x1p62);
  cutoff_ = header_.start.ticks + static_cast<Ticks>(ticks);
}

void Capture::load_blocks() {
  std::vector<Word> buffer;
  for (size_t index = 0; index < blocks_.size(); ++index) {
    if (auto words = read(index, buffer)) {
      // Unwritten space is all zeros, and need not be kept.
      auto last = std::find_if(words->rbegin(), words->rend(), [](Word word) { return word != 0; });
      size_t used = for_each_record(*words, [](const Word*, Word) {});
      blocks_[index].copy = std::make_unique<std::vector<Word>>(
          words->begin(), std::max(last.base(), words->begin() + used));
    }
  }
  file_.reset();
}

void Capture::list_blocks() {
  struct stat status{};
  fstat(file_->descriptor(), &status);
  auto size = static_cast<uint64_t>(status.st_size);
  unreadable_bytes_ = header_.end_of_blocks - std::min(size, header_.end_of_blocks);
  uint64_t offset = header_.first_block, blank = 0;
  for (BlockHeader block;
       offset + sizeof block <= size && read_exactly(&block, sizeof block, offset);) {
    // In a live file, stop at the first unused block. It may be filled while we read, but only with
    // events after the cutoff.
    if (is_live_ && block.magic == 0) break;
    if (!is_valid(block)) {
      // Zeros at the end of the file are spare space. Anything else is damage, so look for the next
      // valid block.
      if (block.magic == 0) {
        blank += kBlockAlignment;
      } else {
        unreadable_bytes_ += kBlockAlignment;
      }
      offset += kBlockAlignment;
      continue;
    }
    unreadable_bytes_ += std::exchange(blank, 0);
    block.bytes = static_cast<uint32_t>(std::min<uint64_t>(block.bytes, size - offset));
    if (block.thread != kVacantThread) blocks_.push_back({block, nullptr, offset});
    offset += block.bytes;
  }
  std::ranges::stable_sort(blocks_, {}, [](const Entry& entry) {
    return std::tuple(entry.header.thread, entry.header.sequence);
  });
}

bool Capture::read_exactly(void* to, size_t bytes, uint64_t offset) const {
  int file = file_->descriptor();
  for (size_t done = 0; done < bytes;) {
    ssize_t got = pread(file, static_cast<char*>(to) + done, bytes - done, offset + done);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(got, 0);
  }
  return true;
}

std::optional<std::span<const Word>> Capture::read(size_t index, std::vector<Word>& buffer) const {
  const Entry& entry = blocks_[index];
  if (entry.in_memory) return entry.in_memory->words();
  if (entry.copy) return *entry.copy;
  if (!file_) return std::nullopt;

  size_t words = (entry.header.bytes - sizeof(BlockHeader)) / sizeof(Word);
  uint64_t body = entry.offset + sizeof(BlockHeader);
  if (buffer.size() < words) buffer.resize(words);
  if (!read_exactly(buffer.data(), words * sizeof(Word), body)) return std::nullopt;
  if (!is_live_) return std::span(buffer.data(), words);

  // The kernel copies bytes in no fixed order, so the buffer may hold a record's first word but not
  // its body. For a block that is still being written, read the published records a second time.
  bool is_last =
      index + 1 == blocks_.size() || blocks_[index + 1].header.thread != entry.header.thread;
  if (is_last) {
    words = for_each_record({buffer.data(), words}, [](const Word*, Word) {});
    if (!read_exactly(buffer.data(), words * sizeof(Word), body)) return std::nullopt;
  }
  BlockHeader now;
  bool intact = read_exactly(&now, sizeof now, entry.offset) && now.thread == entry.header.thread &&
                now.sequence == entry.header.sequence;
  return intact ? std::optional(std::span<const Word>(buffer.data(), words)) : std::nullopt;
}

void Capture::mark_stopped(const std::string& path, Ticks stop) {
  header_.stop = stop;
  cut_at(stop);
  if (auto file = OwnFile::open(path, O_WRONLY)) {
    std::ignore = pwrite(file->descriptor(), &stop, sizeof stop, offsetof(CaptureHeader, stop));
  }
}

EventCounts Capture::count_events() const {
  EventCounts counts;
  std::vector<Word> buffer;
  for (size_t index = 0; index < blocks_.size(); ++index) {
    counts.add(read(index, buffer).value_or(std::span<const Word>()));
  }
  return counts;
}

uint64_t Capture::bytes() const {
  uint64_t total = 0;
  for (const Entry& entry : blocks_) total += entry.header.bytes;
  return total;
}

}  // namespace tickline
