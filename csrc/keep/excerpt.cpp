#include "keep/excerpt.h"

#include <cstring>
#include <optional>
#include <vector>

#include "capture/thread_list.h"

namespace tickline {
namespace {

constexpr size_t kAlignment = 4096;

using Words = std::vector<Word>;

void append_block(std::string& file, BlockHeader header, std::span<const Word> words) {
  size_t start = file.size(), used = sizeof header + words.size_bytes();
  header.bytes = static_cast<uint32_t>((used + kAlignment - 1) / kAlignment * kAlignment);
  file.append(reinterpret_cast<const char*>(&header), sizeof header);
  file.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  file.resize(start + header.bytes);
}

struct Trimmed {
  Words words;                 // empty if no record lies in the stretch
  std::optional<Ticks> first;  // of the whole block
};

// A log is in order of time, so the stretch is one run of its records. That is preceded by the
// records that say whose they are, and from when they count.
Trimmed trim(std::span<const Word> block, Ticks from, Ticks to) {
  Trimmed result;
  std::span<const Word> thread, base_record, track;
  const Word *first = nullptr, *last = nullptr;
  Ticks base = 0;
  for_each_record(block, [&](const Word* slot, Word head) {
    std::span record(slot, words_of(head));
    bool is_long = tag_of(head) == Tag::kLong, is_base = is_long && op_of(head) == Op::kBase;
    if (is_base) base = slot[1];
    if (is_base || is_thread_record(head) || tag_of(head) == Tag::kTrack) {
      if (!first) (is_base ? base_record : is_long ? thread : track) = record;
      if (!first && is_thread_record(head)) track = {};
      return;
    }
    if (tag_of(head) == Tag::kThreadTime) return;
    Ticks ticks = is_long ? slot[1] : base + offset_of(head);
    if (!result.first) result.first = ticks;
    if (ticks < from || ticks >= to) return;
    if (!first) first = slot;
    last = slot + record.size();
  });
  if (!first) return result;
  for (std::span<const Word> part : {thread, base_record, track, std::span(first, last)}) {
    result.words.insert(result.words.end(), part.begin(), part.end());
  }
  return result;
}

Words fact_of(Ticks from, bool is_whole) {
  std::string json = "{\"kept_from\":" + std::to_string(from);
  json += is_whole ? "}" : ",\"notes\":[[\"kept_in_part\",1,\"\"]]}";
  LongRecord record{Op::kFact, kNoName, {}, json};
  Words words(record.words());
  record.write(words.data(), 0);
  return words;
}

}  // namespace

Excerpt excerpt_of(const Capture& capture, Ticks from, Ticks to) {
  const auto& blocks = capture.blocks();
  std::string file(kAlignment, '\0');
  Words buffer;
  auto read = [&](size_t at) { return capture.read(at, buffer).value_or(std::span<const Word>()); };

  size_t catalog_end = 0;
  for (; catalog_end < blocks.size() && blocks[catalog_end].header.thread == kCatalogThread;
       ++catalog_end) {
    std::span<const Word> words = read(catalog_end);
    append_block(file, blocks[catalog_end].header,
                 words.first(for_each_record(words, [](const Word*, Word) {})));
  }

  // Each log is read backwards, and only as far as the stretch reaches.
  bool is_whole = true;
  for (size_t at = blocks.size(); at-- > catalog_end;) {
    BlockHeader header = blocks[at].header;
    auto has_earlier = [&] {
      return at > catalog_end && blocks[at - 1].header.thread == header.thread;
    };
    Trimmed trimmed = trim(read(at), from, to);
    if (trimmed.first && *trimmed.first < from) {
      while (has_earlier()) --at;
    } else if (!has_earlier() && header.sequence != 0 && from < to) {
      is_whole = false;
    }
    // A first block that is not number 0 tells the decoder to expect ends without begins.
    ++header.sequence;
    if (!trimmed.words.empty()) append_block(file, header, trimmed.words);
  }
  append_block(file, {BlockHeader::kMagic, 0, kCatalogThread, 0, UINT64_MAX},
               fact_of(from, is_whole));

  CaptureHeader header = capture.header();
  header.first_block = kAlignment;
  header.end_of_blocks = file.size();
  header.stop = to;
  header.is_excerpt = 1;
  header.overwritten_spans = header.overwritten_marks = 0;
  std::memcpy(file.data(), &header, sizeof header);
  return {std::move(file), is_whole};
}

}  // namespace tickline
