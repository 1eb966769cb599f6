#include "cuda/source.h"

#include <signal.h>
#include <unistd.h>

#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "core/recorder.h"
#include "cuda/activity_decoder.h"
#include "cuda/driver.h"

namespace tickline::cuda::source {
namespace {

constexpr abi::Activity kHostActivities[] = {abi::kRuntimeCall, abi::kDriverCall, abi::kSync};
constexpr abi::Activity kDeviceActivities[] = {abi::kKernel, abi::kCopy, abi::kPeerCopy,
                                               abi::kMemset};

// CUPTI returns a buffer unasked only when it is full, which on a quiet device is never.
constexpr std::chrono::milliseconds kFlushPeriod{200};

// What lasts as long as CUPTI may call back: for good.
struct Shared {
  const Cupti cupti;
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

uint64_t our_clock() { return clock::now(); }
uint64_t default_clock() { return clock::nanoseconds(CLOCK_REALTIME); }
void ignore_callback(void*, uint32_t, uint32_t, const void*) {}

// The program's signals must reach its own threads.
template <class Work>
std::thread background(Work work) {
  struct Masked {
    Masked() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~Masked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
    sigset_t before;
  } masked;
  return std::thread(std::move(work));
}

// Holds CUPTI. The destructor undoes however much `begin` got done.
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
    cupti_.cuptiActivityRegisterTimestampCallback(default_clock);  // it cannot be unregistered
    cupti_.cuptiSetThreadIdType(thread_ids_);
    cupti_.cuptiUnsubscribe(subscriber_);
  }

  void begin() {
    abi::Handle subscriber = nullptr;
    cupti_.require(cupti_.cuptiSubscribe(&subscriber, ignore_callback, nullptr), "cuptiSubscribe");
    subscriber_ = subscriber;
    // A call finds its span by nesting, which takes the same thread ids and the very same clock.
    cupti_.cuptiGetThreadIdType(&thread_ids_);
    cupti_.require(cupti_.cuptiSetThreadIdType(abi::kSystemThreadIds), "cuptiSetThreadIdType");
    cupti_.require(cupti_.cuptiActivityRegisterTimestampCallback(our_clock),
                   "cuptiActivityRegisterTimestampCallback");
    shared_.buffers.open((recording_ ? recording_->options() : RecordingOptions{}).max_bytes);
    cupti_.require(cupti_.cuptiActivityRegisterCallbacks(on_buffer_wanted, on_buffer_filled),
                   "cuptiActivityRegisterCallbacks");
    take_dropped();  // an earlier subscriber's
    decoder_ = background([this, began = clock::now()] { decode_buffers(began); });
    enable();
    flusher_ = background([this, stopping = stopping_.get_future()] {
      while (stopping.wait_for(kFlushPeriod) == std::future_status::timeout) flush();
    });
  }

  // Devices first, so that no launch is recorded without its task.
  void enable() {
    for (auto activity : kDeviceActivities) enable(activity);
    for (auto activity : kHostActivities) enable(activity);
    // The decoder leaves these out anyway; this spares the program their cost.
    if (!cupti_.cuptiActivityEnableRuntimeApi || !cupti_.cuptiActivityEnableDriverApi) return;
    for (uint32_t call : abi::kQuietRuntimeCalls) cupti_.cuptiActivityEnableRuntimeApi(call, 0);
    for (uint32_t call : abi::kQuietDriverCalls) cupti_.cuptiActivityEnableDriverApi(call, 0);
  }

  void disable(bool wait_for_devices = false) {
    for (auto activity : kHostActivities) cupti_.cuptiActivityDisable(activity);
    if (wait_for_devices) driver::synchronise();  // here, so that it is not recorded itself
    for (auto activity : kDeviceActivities) cupti_.cuptiActivityDisable(activity);
  }

  // Never forced, which would give up the times of tasks that are still running.
  void flush() {
    cupti_.cuptiActivityFlushAll(0);
    shared_.buffers.wait_for_decoder();
    publish_losses();
  }

 private:
  void enable(abi::Activity activity) {
    cupti_.require(cupti_.cuptiActivityEnable(activity), "cuptiActivityEnable");
  }

  void decode_buffers(Ticks began) {
    ActivityDecoder decoder(cupti_, shared_.losses, began);
    while (std::optional<Buffer> buffer = shared_.buffers.next()) {
      try {
        ThreadLog* log = recorder::thread_log();
        if (log && &log->recording() == recording_.get()) decoder.decode(*buffer, *log);
        shared_.buffers.recycle(std::move(*buffer));
      } catch (const std::bad_alloc&) {
        shared_.losses.add(Losses::kUnreadable);
        shared_.buffers.recycle({.is_late = true});  // which is counted as done, and not reused
      }
    }
  }

  void drain() {
    disable(true);
    cupti_.cuptiActivityFlushAll(abi::kForcedFlush);
    shared_.losses.add(Losses::kUnreturned, shared_.buffers.close());
    decoder_.join();
    publish_losses();
  }

  size_t take_dropped() {
    size_t count = 0;
    return cupti_.cuptiActivityGetNumDroppedRecords(nullptr, 0, &count) == abi::kSuccess ? count
                                                                                         : 0;
  }

  void publish_losses() try {
    shared_.losses.add(Losses::kDropped, take_dropped());
    if (recording_) shared_.losses.publish(*recording_);
  } catch (const std::bad_alloc&) {
    shared_.losses.add(Losses::kUnreadable);
  }

  Shared& shared_;
  const Cupti& cupti_;
  const std::shared_ptr<Recording> recording_ = recorder::active();
  abi::Handle subscriber_ = nullptr;
  uint32_t thread_ids_ = 0;
  std::promise<void> stopping_;
  std::thread decoder_, flusher_;
};

// Guards the subscription. A fork never takes it, as it may have been copied while held.
std::mutex g_mutex;
Subscription* g_subscription;  // not a unique_ptr, which a fork would destroy as it exits

template <class Action>
void with_subscription(Action action) {
  if (!g_shared || is_fork()) return;
  std::lock_guard lock(g_mutex);
  if (g_subscription) action(*g_subscription);
}

}  // namespace

uint32_t start(const std::string& library) try {
  if (is_fork()) throw Unavailable("this process is a fork of one that has loaded CUPTI");
  std::lock_guard lock(g_mutex);
  if (g_subscription) throw Unavailable("another recording in this process holds CUPTI");
  if (!g_shared) g_shared = new Shared{Cupti::load(library)};
  auto subscription = std::make_unique<Subscription>(*g_shared);
  subscription->begin();
  g_subscription = subscription.release();
  return g_shared.load()->cupti.version;
} catch (const std::system_error& error) {
  throw Unavailable(std::string("its decoding thread cannot be started: ") + error.what());
}

void set_enabled(bool enabled) {
  with_subscription([&](Subscription& held) { enabled ? held.enable() : held.disable(); });
}

void flush() {
  with_subscription([](Subscription& held) { held.flush(); });
}

void stop() {
  with_subscription([](Subscription&) { delete std::exchange(g_subscription, nullptr); });
}

}  // namespace tickline::cuda::source
