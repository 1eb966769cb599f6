#include "capture/track_table.h"

namespace tickline {
namespace {

constexpr int64_t kNoDevice = -1;

}  // namespace

void TrackTable::begin_capture(size_t index, const Capture& capture, const Catalog& catalog) {
  capture_index_ = index;
  capture_ = &capture;
  catalog_ = &catalog;
  threads_.reset();
  track_by_thread_.clear();
  track_by_stream_.clear();
}

void TrackTable::begin_thread(uint32_t thread, uint32_t tid) {
  thread_ = thread;
  tid_ = tid;
  thread_name_.clear();
}

void TrackTable::begin_thread_of_tid(uint32_t tid) {
  begin_thread(thread_of(tid), tid);
  thread_name_ = threads_->names[thread_];
}

void TrackTable::rename_current_thread(std::string_view name) {
  thread_name_ = name;
  if (auto known = track_by_thread_.find(thread_); known != track_by_thread_.end()) {
    rename(known->second, name_of_thread(thread_));
  }
}

int32_t TrackTable::of_tid(int64_t given) {
  auto tid = static_cast<uint32_t>(given);
  return of_thread(thread_of(tid), tid);
}

uint32_t TrackTable::thread_of(uint32_t tid) {
  if (!threads_) threads_.emplace(*capture_);
  // A thread that recorded nothing itself has no number. The complement of its tid serves as one,
  // because that is higher than any number that the recording assigned.
  return threads_->by_tid.try_emplace(tid, ~tid).first->second;
}

int32_t TrackTable::of_stream(int64_t device, int64_t stream) {
  auto [known, is_new] = track_by_stream_.try_emplace({device, stream});
  if (is_new) known->second = add(TrackInfo::kStream, stream, device, {});
  return known->second;
}

int32_t TrackTable::add_task(std::string name) {
  return add(TrackInfo::kTask, tid_, kNoDevice, std::move(name));
}

int32_t TrackTable::of_thread(uint32_t thread, uint32_t tid) {
  auto [known, is_new] = track_by_thread_.try_emplace(thread);
  if (is_new) known->second = add(TrackInfo::kThread, tid, kNoDevice, name_of_thread(thread));
  return known->second;
}

// A name in the catalog overrides any name in the thread's own log.
std::string TrackTable::name_of_thread(uint32_t thread) const {
  auto in_catalog = catalog_->thread_names.find(thread);
  if (in_catalog != catalog_->thread_names.end()) return in_catalog->second;
  if (thread == thread_) return thread_name_;
  if (!threads_) return "";
  auto in_log = threads_->names.find(thread);
  return in_log == threads_->names.end() ? "" : in_log->second;
}

int32_t TrackTable::add(TrackInfo::Type type, int64_t id, int64_t device, std::string name) {
  tracks_.push_back({capture_index_, type, id, device, std::move(name)});
  return static_cast<int32_t>(tracks_.size() - 1);
}

}  // namespace tickline
