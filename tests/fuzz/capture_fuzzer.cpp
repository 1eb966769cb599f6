// A libFuzzer target for the reader of capture files. In addition to what the sanitizers catch, it
// checks that every id is in range, and that decoding in windows finds the same number of spans.
//
// A capture and its samples are read together, so SAMPLED names a sound capture that has both
// files. An input of the same run takes the place of one of them.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "capture/decoder.h"
#include "capture/lost_stretches.h"
#include "core/platform.h"
#include "require.h"

namespace {

using namespace tickline;

constexpr size_t kEventsPerWindow = 1000;

const SparseColumn& extra(const EventColumns& events, Extra key) {
  return events.extras[static_cast<size_t>(key)];
}

void require_below(const SparseColumn& ids, size_t limit, const char* claim) {
  for (size_t at = 0; at < ids.values.size(); ++at) {
    require(static_cast<size_t>(ids.values[at]) < limit, claim);
  }
}

size_t count_spans(std::shared_ptr<const Capture> capture, bool in_windows) {
  Timebase timebase{capture->header().start.ticks, capture->header().ns_per_tick};
  // Decode the capture twice, to check that one process's state does not leak into the next.
  Decoder decoder({capture, capture}, timebase, true);
  size_t spans = 0;
  auto count = [&](const Slice& slice, int64_t since) {
    for (const EventColumns* events : {&slice.spans, &slice.marks, &slice.overlays}) {
      require_valid(*events, decoder.labels().size(), decoder.tracks().size(), int64_t{1} << 61);
      require_below(extra(*events, Extra::kArgs), slice.args.size(), "arguments exist");
      require_below(extra(*events, Extra::kQueue), decoder.labels().size(), "queues exist");
    }
    for (size_t row = 0; row < slice.spans.size(); ++row) {
      spans += slice.spans.duration[row] >= 0 && slice.spans.start[row] >= since;
    }
  };
  if (in_windows) {
    decoder.index(kEventsPerWindow);
    std::vector<int64_t> ends = decoder.cuts();
    ends.push_back(INT64_MAX);
    for (int64_t start = INT64_MIN; int64_t end : ends) {
      count(decoder.between(start, end, {true, true}), start);
      start = end;
    }
  } else {
    count(decoder.decode_all(), INT64_MIN);
  }
  const SampleTable& samples = decoder.samples();
  for (const SampleRow& row : samples.rows) {
    require(row.stack >= -1 && row.stack < std::ssize(samples.stacks), "stacks exist");
    require(row.duration >= 0 && row.count > 0, "a sample stands for some time");
  }
  require(spans % 2 == 0, "both copies have as many spans");
  return spans;
}

void decode_both_ways(const std::string& path) {
  auto capture = std::make_shared<Capture>(path);
  require(count_spans(capture, false) == count_spans(capture, true), "the windows do not matter");
  find_lost_stretches(*capture);
}

// Returns false if the input has nothing to do with the sampled capture.
bool decode_with_samples(std::string_view input) {
  namespace fs = std::filesystem;
  static const std::string sound = std::getenv("SAMPLED"), own = sound + ".fuzzed.tickline";
  static const uint64_t run = Capture(sound).header().run;
  CaptureHeader header;
  if (std::string_view rest = input; !take_bytes(rest, header) || header.run != run) return false;
  fs::copy_file(sound, own, fs::copy_options::overwrite_existing);
  fs::copy_file(samples_path_of(sound), samples_path_of(own), fs::copy_options::overwrite_existing);
  std::ofstream(header.is_child ? samples_path_of(own) : own) << input;
  decode_both_ways(own);
  return true;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  if (decode_with_samples({reinterpret_cast<const char*>(data), size})) return 0;
  static const int file = platform::memory_file(0);
  require(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) >= 0, "the input is stored");
  decode_both_ways(platform::path_of_open_file(file));
  return 0;
} catch (const CaptureError&) {
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// A capture file is mostly unwritten space, and inserting bytes would misalign every later block.
// This mutator therefore changes a few words in place, near bytes that were written.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 200 == 0) return size ? random() % size : 0;
  size_t at = random() % size;
  for (int tries = 0; tries < 1000 && data[at] == 0; ++tries) at = random() % size;
  at -= at % sizeof(Word);
  size_t window = std::min(sizeof(Word) << random() % 4, size - at);
  LLVMFuzzerMutate(data + at, window, window);
  return size;
}
