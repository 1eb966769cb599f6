#include "capture/track_table.h"

namespace tickline {
namespace {

constexpr int64_t kNoDevice = -1;

}  // namespace

void TrackTable::add_capture(const Capture& capture, const Catalog& catalog) {
  processes_.push_back({&capture, &catalog, {}, {}, {}, {}});
}

void TrackTable::begin_thread_of_tid(uint32_t tid) {
  begin_thread(thread_of(tid), tid);
  thread_.name = process().threads->names[thread_.number];
}

void TrackTable::rename_current_thread(std::string_view name) {
  thread_.name = name;
  auto known = process().track_by_thread.find(thread_.number);
  if (known != process().track_by_thread.end() && !are_names_final_) {
    tracks_[known->second].name = name_of_thread(thread_.number);
  }
}

bool TrackTable::rename_task(TrackId task, std::string_view name) {
  auto known = process().track_by_task.find(key_of(task));
  if (known == process().track_by_task.end()) return false;
  if (!are_names_final_) tracks_[known->second].name = name;
  return true;
}

int32_t TrackTable::of_tid(int64_t given) {
  auto tid = static_cast<uint32_t>(given);
  return of_thread(thread_of(tid), tid);
}

uint32_t TrackTable::thread_of(uint32_t tid) {
  if (!process().threads) process().threads.emplace(*process().capture);
  // A thread that recorded nothing itself has no number. The complement of its tid serves as one,
  // because that is higher than any number that the recording assigned.
  return process().threads->by_tid.try_emplace(tid, ~tid).first->second;
}

int32_t TrackTable::of_stream(int64_t device, int64_t stream) {
  auto [known, is_new] = process().track_by_stream.try_emplace({device, stream});
  if (is_new) known->second = add(TrackInfo::kStream, stream, device, {});
  return known->second;
}

int32_t TrackTable::of_task(TrackId task, std::string_view name) {
  auto [known, is_new] = process().track_by_task.try_emplace(key_of(task));
  if (is_new) known->second = add(TrackInfo::kTask, thread_.tid, kNoDevice, std::string(name));
  return known->second;
}

int32_t TrackTable::of_thread(uint32_t thread, uint32_t tid) {
  auto [known, is_new] = process().track_by_thread.try_emplace(thread);
  if (is_new) known->second = add(TrackInfo::kThread, tid, kNoDevice, name_of_thread(thread));
  return known->second;
}

// A name in the catalog overrides any name in the thread's own log.
std::string TrackTable::name_of_thread(uint32_t thread) {
  auto in_catalog = process().catalog->thread_names.find(thread);
  if (in_catalog != process().catalog->thread_names.end()) return in_catalog->second;
  if (thread == thread_.number) return thread_.name;
  if (!process().threads) return "";
  auto in_log = process().threads->names.find(thread);
  return in_log == process().threads->names.end() ? "" : in_log->second;
}

int32_t TrackTable::add(TrackInfo::Type type, int64_t id, int64_t device, std::string name) {
  tracks_.push_back({capture_index_, type, id, device, std::move(name)});
  return static_cast<int32_t>(tracks_.size() - 1);
}

}  // namespace tickline
