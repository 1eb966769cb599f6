#include "core/recorder.h"

#include <atomic>
#include <filesystem>
#include <latch>
#include <random>
#include <thread>

#include "capture/decoder.h"
#include "check.h"
#include "core/c_api.h"

using namespace tickline;

namespace {

const tickline_api& api = c_api::kTable;

struct Decoded {
  Slice slice;
  CaptureHeader header;
  DecodeCounts counts;

  size_t clipped() const {
    return slice.spans.extras[static_cast<size_t>(Extra::kClipped)].rows.size();
  }
  uint64_t accounted() const {
    return slice.spans.size() + header.dropped_spans + header.overwritten_spans;
  }
};

Decoded decode(std::optional<Contents> contents) {
  auto capture = std::make_shared<Capture>(std::move(contents.value()));
  const CaptureHeader& header = capture->header();
  Decoder decoder({capture}, {header.start.ticks, header.ns_per_tick}, true);
  Slice slice = decoder.decode_all();
  CHECK(decoder.counts().damaged_records == 0);
  return {std::move(slice), header, decoder.counts()};
}

void nested_spans(int depth) {
  static tickline_name name = TICKLINE_NAME("nested");
  tickline_span span = api.begin(&name);
  if (depth > 1) nested_spans(depth - 1);
  api.end(span);
}

struct Folder {
  Folder() { CHECK(mkdtemp(path.data())); }
  ~Folder() { std::filesystem::remove_all(path); }
  std::string path = std::filesystem::temp_directory_path() / "tickline-test-XXXXXX";
};

std::vector<recorder::Request> every_mode(const Folder& folder) {
  std::vector<recorder::Request> requests;
  for (const std::string& place : {std::string(), folder.path}) {
    requests.push_back({{}, place});
    requests.push_back({{.max_bytes = 256 << 10}, place});
    requests.push_back({{.max_bytes = 256 << 10, .overwrite = true}, place});
  }
  return requests;
}

}  // namespace

TEST(every_span_is_either_recorded_or_counted) {
  Folder folder;
  for (const recorder::Request& request : every_mode(folder)) {
    auto recording = recorder::start(request);
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([] {
        for (int i = 0; i < 5000; ++i) nested_spans(5);
      });
    }
    threads.clear();
    Decoded decoded = decode(recorder::stop(*recording));
    CHECK(decoded.accounted() == 100'000 && decoded.clipped() == 0);
    CHECK(decoded.counts.unmatched_ends == 0 && decoded.header.lost_ends == 0);
    CHECK((decoded.slice.spans.size() < 100'000) == (request.options.max_bytes < 1 << 20));
  }
}

TEST(starting_stopping_and_snapshots_are_safe_while_others_write) {
  Folder folder;
  std::vector<std::jthread> writers;
  for (int thread = 0; thread < 3; ++thread) {
    writers.emplace_back([thread](std::stop_token stop) {
      for (size_t i = 0; !stop.stop_requested(); ++i) {
        std::string name = "name " + std::to_string(i % 3000);
        tickline_span span = api.begin_text(name.data(), name.size());
        if (thread == 0) std::jthread(nested_spans, 2);
        nested_spans(3);
        api.end(span);
      }
    });
  }
  std::mt19937 random(1);
  std::vector<recorder::Request> requests = every_mode(folder);
  for (int round = 0; round < 60; ++round) {
    std::shared_ptr<Recording> recording;
    std::jthread([&] { recording = recorder::start(requests[round % requests.size()]); });
    nested_spans(1);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 3000));
    uint64_t early = decode(recorder::snapshot(*recording)).slice.spans.size();
    recorder::set_paused(*recording, round % 5 == 0);
    Decoded decoded = decode(recorder::stop(*recording));
    CHECK(decoded.accounted() >= early && decoded.accounted() > 0);
    CHECK(!recorder::stop(*recording));
    for (size_t row = 0; row < decoded.slice.spans.size(); ++row) {
      CHECK(decoded.slice.spans.start[row] >= 0 && decoded.slice.spans.duration[row] >= 0);
    }
  }
}

TEST(a_thread_that_outlives_a_recording_writes_to_the_next) {
  std::latch wrote_first(1), restarted(1);
  auto first = recorder::start({});
  std::jthread thread([&] {
    nested_spans(2);
    wrote_first.count_down();
    restarted.wait();
    nested_spans(3);
  });
  wrote_first.wait();
  CHECK(decode(recorder::stop(*first)).slice.spans.size() == 2);
  auto second = recorder::start({});
  restarted.count_down();
  thread.join();
  CHECK(decode(recorder::stop(*second)).slice.spans.size() == 3);
}

TEST(a_second_recording_is_refused) {
  auto recording = recorder::start({});
  try {
    recorder::start({});
    CHECK(false);
  } catch (const recorder::AlreadyRecording&) {
    nested_spans(1);
  }
  CHECK(decode(recorder::stop(*recording)).slice.spans.size() == 1);
}
