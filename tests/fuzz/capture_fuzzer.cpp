// A libFuzzer target for the reader of capture files. In addition to what the sanitizers catch, it
// checks that every id is in range, and that decoding in slices finds the same number of spans.
#include <unistd.h>

#include <algorithm>
#include <random>

#include "capture/decoder.h"
#include "core/platform.h"
#include "require.h"

namespace {

using namespace tickline;

const SparseColumn& extra(const EventColumns& events, Extra key) {
  return events.extras[static_cast<size_t>(key)];
}

void require_below(const SparseColumn& ids, size_t limit, const char* claim) {
  for (size_t at = 0; at < ids.values.size(); ++at) {
    require(static_cast<size_t>(ids.values[at]) < limit, claim);
  }
}

size_t count_spans(std::shared_ptr<const Capture> capture, uint64_t slice_bytes, bool keep_args) {
  Timebase timebase{capture->header().start.ticks, capture->header().ns_per_tick};
  // Decode the capture twice, to check that one process's state does not leak into the next.
  Decoder decoder({capture, capture}, timebase, keep_args);
  size_t spans = 0;
  while (!decoder.done()) {
    Slice slice = decoder.next(slice_bytes);
    for (const EventColumns* events : {&slice.spans, &slice.marks, &slice.overlays}) {
      require_valid(*events, decoder.labels().size(), decoder.tracks().size(), int64_t{1} << 61);
      require_below(extra(*events, Extra::kArgs), slice.args.size(), "arguments exist");
      require_below(extra(*events, Extra::kQueue), decoder.labels().size(), "queues exist");
    }
    spans += slice.spans.size() - extra(slice.spans, Extra::kContinued).rows.size();
  }
  require(spans % 2 == 0, "both copies have as many spans");
  return spans;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  static const int file = platform::memory_file(0);
  require(ftruncate(file, 0) == 0 && pwrite(file, data, size, 0) >= 0, "the input is stored");
  auto capture = std::make_shared<Capture>(platform::path_of_open_file(file));
  require(count_spans(capture, UINT64_MAX, true) == count_spans(capture, 1, false),
          "the slices do not matter");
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
