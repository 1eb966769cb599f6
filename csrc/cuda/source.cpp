#include "cuda/source.h"

#include <unistd.h>

#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "core/blocked_signals.h"
#include "core/recorder.h"
#include "cuda/activity_decoder.h"
#include "cuda/call_filter.h"
#include "cuda/driver.h"

namespace tickline::cuda::source {
namespace {

constexpr abi::Activity kHostActivities[] = {abi::kRuntimeCall, abi::kDriverCall, abi::kSync,
                                             abi::kEventRecord};
constexpr abi::Activity kDeviceActivities[] = {abi::kKernel, abi::kCopy, abi::kPeerCopy,
                                               abi::kMemset};

// CUPTI returns a buffer by itself only when it is full, which may never happen on an idle device.
constexpr std::chrono::milliseconds kFlushPeriod{200};

// This is well above the highest id in any release so far. Calls with higher ids are still
// filtered, but only when they are decoded.
constexpr uint32_t kMaxCallIds = 2048;

std::vector<uint32_t> unrecorded_calls(const Cupti& cupti, uint32_t domain) {
  std::vector<uint32_t> ids;
  for (uint32_t id = 1; id < kMaxCallIds; ++id) {
    std::string_view name = cupti.call_name(domain, id);
    if (!name.empty() && !calls::is_recorded(domain, name)) ids.push_back(id);
  }
  return ids;
}

// The state that CUPTI's callbacks use. It is never destroyed, because they cannot be unregistered.
struct Shared {
  const Cupti cupti;
  const std::vector<uint32_t> ignored_runtime_calls = unrecorded_calls(cupti, abi::kRuntimeDomain);
  const std::vector<uint32_t> ignored_driver_calls = unrecorded_calls(cupti, abi::kDriverDomain);
  const pid_t process = getpid();
  BufferExchange buffers;
  Losses losses;
};

std::atomic<Shared*> g_shared;

bool is_fork() { return g_shared && g_shared.load()->process != getpid(); }

void on_buffer_wanted(uint8_t** data, size_t* bytes, size_t* max_records) {
  *data = nullptr;
  *bytes = *max_records = 0;
  if (!is_fork()) g_shared.load()->buffers.lend(data, bytes);
}

void on_buffer_filled(abi::Handle, uint32_t, uint8_t* data, size_t, size_t valid_bytes) {
  if (is_fork()) return;
  Shared& shared = *g_shared;
  try {
    if (std::optional<Buffer> refused = shared.buffers.take_back(data, valid_bytes)) {
      shared.cupti.for_each_record(data, refused->valid_bytes,
                                   [&](const void*) { shared.losses.add(Losses::kOverflowed); });
    }
  } catch (const std::bad_alloc&) {
    shared.losses.add(Losses::kUnreadable);
  }
}

void ignore_callback(void*, uint32_t, uint32_t, const void*) {}

template <class Work>
std::thread start_thread_without_signals(Work work) {
  BlockedSignals blocked;
  return std::thread(std::move(work));
}

// Owns the process's CUPTI subscription. The destructor undoes whatever `begin` completed, even if
// it threw partway.
class Subscription {
 public:
  explicit Subscription(Shared& shared) : shared_(shared), cupti_(shared.cupti) {}

  ~Subscription() {
    if (!subscriber_) return;
    if (flusher_.joinable()) {
      stopping_.set_value();
      flusher_.join();
    }
    if (decoder_.joinable()) drain();
    shared_.buffers.close();
    cupti_.cuptiSetThreadIdType(thread_ids_);
    cupti_.cuptiUnsubscribe(subscriber_);
  }

  void begin(uint64_t max_bytes) {
    abi::Handle subscriber = nullptr;
    cupti_.require(cupti_.cuptiSubscribe(&subscriber, ignore_callback, nullptr), "cuptiSubscribe");
    subscriber_ = subscriber;
    // CUDA calls are nested under the spans of the same thread, so CUPTI must use the same thread
    // ids.
    cupti_.cuptiGetThreadIdType(&thread_ids_);
    cupti_.require(cupti_.cuptiSetThreadIdType(abi::kSystemThreadIds), "cuptiSetThreadIdType");
    shared_.buffers.open(max_bytes);
    cupti_.require(cupti_.cuptiActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled),
                   "cuptiActivityRegisterCallbacks");
    take_dropped();  // discard the count left by an earlier subscriber
    decoder_ = start_thread_without_signals([this] { decode_buffers(); });
    enable();
    flusher_ = start_thread_without_signals([this, stopping = stopping_.get_future()] {
      while (stopping.wait_for(kFlushPeriod) == std::future_status::timeout) flush();
    });
  }

  // Until this is called, the subscription is only warming up and its records are discarded.
  void record_into(std::shared_ptr<Recording> recording) {
    if (is_enabled_) take_dropped();
    std::lock_guard lock(decoding_mutex_);
    recording_ = std::move(recording);
    records_.emplace(cupti_, shared_.losses, is_enabled_);
  }

  bool is_warming_up() const { return !records_; }

  // Device activities are enabled first, so that no launch is recorded without the work that it
  // launches.
  void enable() {
    if (std::exchange(is_enabled_, true)) return;
    for (auto activity : kDeviceActivities) enable(activity);
    for (auto activity : kHostActivities) enable(activity);
    // The decoder would filter these calls out, but disabling them saves the program their
    // overhead.
    if (!cupti_.cuptiActivityEnableRuntimeApi || !cupti_.cuptiActivityEnableDriverApi) return;
    for (uint32_t call : shared_.ignored_runtime_calls) {
      cupti_.cuptiActivityEnableRuntimeApi(call, 0);
    }
    for (uint32_t call : shared_.ignored_driver_calls) cupti_.cuptiActivityEnableDriverApi(call, 0);
  }

  // This waits for the devices first. A kernel still running when its activity kind is disabled
  // would be reported as lasting until the kind is enabled again.
  void disable() {
    if (!std::exchange(is_enabled_, false)) return;
    for (auto activity : kHostActivities) cupti_.cuptiActivityDisable(activity);
    driver::synchronise();  // after disabling host activities, so that this wait is not recorded
    cupti_.cuptiActivityFlushAll(abi::kForcedFlush);
    for (auto activity : kDeviceActivities) cupti_.cuptiActivityDisable(activity);
  }

  // The flush is not forced, because that would lose the times of work that is still running.
  void flush() {
    cupti_.cuptiActivityFlushAll(0);
    shared_.buffers.wait_for_decoder();
    publish_losses();
  }

 private:
  void enable(abi::Activity activity) {
    cupti_.require(cupti_.cuptiActivityEnable(activity), "cuptiActivityEnable");
  }

  void decode_buffers() {
    while (std::optional<Buffer> buffer = shared_.buffers.next()) {
      with_log([&](ThreadLog& log) { records_->decode(*buffer, log); });
      try {
        shared_.buffers.recycle(std::move(*buffer));
      } catch (const std::bad_alloc&) {
        shared_.buffers.recycle(
            // Recycle an empty buffer instead, which is counted as decoded but not kept for reuse.
            {.is_from_earlier_recording = true});
      }
    }
    with_log([&](ThreadLog& log) { records_->finish(log); });
  }

  template <class Write>
  void with_log(Write write) try {
    std::lock_guard lock(decoding_mutex_);
    ThreadLog* log = recording_ ? recorder::thread_log() : nullptr;
    if (log && &log->recording() == recording_.get()) write(*log);
  } catch (const std::bad_alloc&) {
    shared_.losses.add(Losses::kUnreadable);
  }

  void drain() {
    disable();
    cupti_.cuptiActivityFlushAll(abi::kForcedFlush);
    shared_.losses.add(Losses::kUnreturned, shared_.buffers.close());
    decoder_.join();
    publish_losses();
  }

  size_t take_dropped() {
    size_t count = 0;
    abi::Result result = cupti_.cuptiActivityGetNumDroppedRecords(nullptr, 0, &count);
    return result == abi::kSuccess ? count : 0;
  }

  void publish_losses() try {
    shared_.losses.add(Losses::kDropped, take_dropped());
    std::lock_guard lock(decoding_mutex_);
    if (records_) records_->read_clocks();
    if (recording_) {
      shared_.losses.publish(*recording_);
    } else {
      shared_.losses.forget();
    }
  } catch (const std::bad_alloc&) {
    shared_.losses.add(Losses::kUnreadable);
  }

  Shared& shared_;
  const Cupti& cupti_;
  std::mutex decoding_mutex_;  // guards the next two
  std::shared_ptr<Recording> recording_;
  std::optional<ActivityDecoder> records_;
  bool is_enabled_ = false;
  abi::Handle subscriber_ = nullptr;
  uint32_t thread_ids_ = 0;
  std::promise<void> stopping_;
  std::thread decoder_, flusher_;
};

// Guards `g_subscription`. A forked child never locks it, because it may have been held at the
// fork.
std::mutex g_mutex;
Subscription* g_subscription;  // not a unique_ptr, which a forked child would destroy at exit

template <class Action>
void with_subscription(Action action) {
  if (!g_shared || is_fork()) return;
  std::lock_guard lock(g_mutex);
  if (g_subscription) action(*g_subscription);
}

// The caller holds g_mutex. `prepare(subscription)` runs before anything is enabled.
template <class Prepare>
void subscribe(const std::string& library, uint64_t max_bytes, Prepare prepare) try {
  if (!g_shared) g_shared = new Shared{Cupti::load(library)};
  auto subscription = std::make_unique<Subscription>(*g_shared);
  prepare(*subscription);
  subscription->begin(max_bytes);
  g_subscription = subscription.release();
} catch (const std::system_error& error) {
  throw Unavailable(std::string("the thread that decodes CUPTI's records cannot be started: ") +
                    error.what());
}

}  // namespace

uint32_t start(const std::string& library) {
  if (is_fork()) throw Unavailable("this process is a fork of one that has loaded CUPTI");
  std::lock_guard lock(g_mutex);
  std::shared_ptr<Recording> recording = recorder::active();
  auto record = [&](Subscription& held) { held.record_into(recording); };
  if (!g_subscription) {
    subscribe(library, (recording ? recording->options() : RecordingOptions{}).max_bytes, record);
  } else if (g_subscription->is_warming_up()) {
    record(*g_subscription);
  } else {
    throw Unavailable("another recording in this process holds CUPTI");
  }
  return g_shared.load()->cupti.version;
}

void warm_up(const std::string& library, uint64_t max_bytes) {
  if (is_fork()) return;
  std::lock_guard lock(g_mutex);
  if (!g_subscription) subscribe(library, max_bytes, [](Subscription&) {});
}

void end_warm_up() {
  with_subscription([](Subscription& held) {
    if (held.is_warming_up()) delete std::exchange(g_subscription, nullptr);
  });
}

void set_enabled(bool enabled) {
  with_subscription([&](Subscription& held) {
    if (enabled) {
      held.enable();
    } else {
      held.disable();
    }
  });
}

void flush() {
  with_subscription([](Subscription& held) { held.flush(); });
}

void stop() {
  with_subscription([](Subscription&) { delete std::exchange(g_subscription, nullptr); });
}

}  // namespace tickline::cuda::source
