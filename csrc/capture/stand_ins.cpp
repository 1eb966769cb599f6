// The part of the decoder that makes spans from samples, for the times at which Python 3.11's
// profile hook was off. Such a stand-in lasts while consecutive samples show its function.
//
// Stand-ins must nest with the exact spans, which go on being recorded. So each change is dated to
// the earliest moment since the previous sample at which no exact span is cut by it.
#include <algorithm>
#include <numeric>
#include <utility>

#include "capture/decoder.h"
#include "core/code_names.h"

namespace tickline {
namespace {

constexpr std::string_view kStandInArguments = "\"estimated from samples\":true";
constexpr NameId kNeverEnded = kLastName + 1;  // no end record has this name

// A sample that is taken inside such a span shows the functions around it.
bool is_native(Kind kind) {
  return kind == Kind::kOperator || kind == Kind::kGc || kind == Kind::kRuntime ||
         kind == Kind::kDriver;
}

}  // namespace

void Decoder::plan_stand_ins(std::span<const SampleRow> rows) {
  if (process_->catalog.hook_changes.empty()) return;
  int64_t removed = nanoseconds(process_->catalog.hook_changes[0].ticks);
  for (const SampleRow& row : rows) {
    if (row.start + row.duration < removed) continue;
    std::vector<Sighting>& thread = process_->sightings[row.tid];
    auto add = [&](int64_t time, int32_t stack, bool has_switched) {
      // The times in a damaged file may be out of order.
      thread.push_back({std::max(time, thread.empty() ? removed : thread.back().time), stack,
                        row.task, has_switched});
    };
    add(row.start, row.stack, row.has_switched);
    if (row.count > 1) add(row.last_seen, row.stack, false);
    if (row.is_last) add(row.start + row.duration, kThreadGone, false);
  }
}

void Decoder::begin_stand_ins(uint32_t tid, size_t first_sighting) {
  stand_ins_ = {true, tid, std::span(process_->sightings[tid]).subspan(first_sighting)};
  stand_ins_.due = next_hook_change();
}

int64_t Decoder::next_hook_change() const {
  auto changes = std::span(process_->catalog.hook_changes).subspan(stand_ins_.changes_seen);
  return changes.empty() ? INT64_MAX : nanoseconds(changes[0].ticks);
}

void Decoder::stand_in_until(int64_t time) {
  std::span<const Sighting>& sightings = stand_ins_.sightings;
  // Where the thread's exact spans were overwritten, its functions would be given their time.
  bool is_unrecorded = lost_beginning_ && stand_ins_.changes_seen == 0 && open_[0].index == kNone;
  while (is_unrecorded && !sightings.empty() && sightings.front().time < time)
    sightings = sightings.subspan(1);
  for (;;) {
    int64_t change = next_hook_change();
    stand_ins_.due = sightings.empty() ? change : std::min(change, sightings.front().time);
    if (stand_ins_.due > time || stand_ins_.due == INT64_MAX) return;
    now_ = std::max(now_, stand_ins_.due);
    if (stand_ins_.due == change) {
      change_hook();
    } else {
      follow(sightings.front());
      sightings = sightings.subspan(1);
    }
  }
}

// The calls that are open when the hook goes off get no ends, so they become stand-ins. Once it is
// back on, no stand-in begins, and samples only end those that are left.
void Decoder::change_hook() {
  StandIns& state = stand_ins_;
  state.is_hook_on = process_->catalog.hook_changes[state.changes_seen++].is_on;
  state.seen_at = state.free_at = now_;
  bool has_calls = false;
  for (auto& [id, track] : open_) {
    for (OpenSpan& span : track.spans) {
      span.is_stand_in = kind_of(span.label) == Kind::kCall || kind_of(span.label) == Kind::kImport;
      if (span.is_stand_in) estimated_labels_.insert(span.label);
      has_calls |= span.is_stand_in;
    }
    if (id != 0 || state.sightings.empty()) end_stand_ins(track, 0, now_);
  }
  // Nothing is known of such a thread before its next sample, and it may not exist yet.
  state.is_unseen |= !has_calls;
}

void Decoder::follow(const Sighting& sighting) {
  StandIns& state = stand_ins_;
  if (sighting.stack == kThreadGone) state.free_at = now_;
  auto [on_thread, on_task] = functions_in(sighting);

  // A coroutine has a span for each time that it runs, on a track of its task's.
  bool is_same_turn = sighting.task == state.task && !sighting.has_switched;
  if (state.task >= 0 && !is_same_turn)
    end_stand_ins(open_[id_of_task(state.task)], 0, state.seen_at);
  state.task = on_task.empty() && !is_same_turn ? -1 : sighting.task;
  if (state.task >= 0 && !state.is_hook_on) {
    OpenTrack& track = open_[id_of_task(state.task)];
    if (track.index == kNone)
      track.index = tracks_.of_task(id_of_task(state.task), samples_.tasks[state.task]);
    show(track, on_task, state.is_unseen ? now_ : state.seen_at);
  }
  OpenTrack& own = open_[0];
  if (own.index == kNone && !on_thread.empty() && !state.is_hook_on)
    own.index = tracks_.of_current_thread();
  // On average the function changed halfway between two samples, but an exact span may lie there.
  bool has_ended_span = std::exchange(state.has_ended_span, false);
  int64_t changed_at = has_ended_span ? state.free_at : std::midpoint(state.free_at, now_);
  show(own, on_thread, state.is_unseen ? now_ : std::min(changed_at, now_));
  state.seen_at = state.free_at = now_;
  state.is_unseen = state.is_gone = sighting.stack == kThreadGone;
}

// Makes the track's open stand-ins those of `labels`, from `since` on, as far as exact spans allow.
void Decoder::show(OpenTrack& track, std::span<const int32_t> labels, int64_t since) {
  std::vector<OpenSpan>& spans = track.spans;
  // An exact span that was open at the previous sample too keeps the spans around it open.
  size_t fixed = 0;
  for (size_t at = 0; at < spans.size(); ++at) {
    if (spans[at].is_stand_in || spans[at].start > stand_ins_.seen_at) continue;
    if (is_native(kind_of(spans[at].label))) return;
    fixed = at + 1;
  }
  size_t first_stale = 0;
  for (; first_stale < spans.size(); ++first_stale) {
    if (!spans[first_stale].is_stand_in) continue;
    if (!labels.empty() && labels[0] == spans[first_stale].label) {
      labels = labels.subspan(1);
    } else if (first_stale >= fixed) {
      break;
    }
  }
  for (size_t at = fixed; at < spans.size(); ++at) {
    if (!spans[at].is_stand_in) since = std::min(since, spans[at].start);
  }
  end_stand_ins(track, first_stale, since);
  if (stand_ins_.is_hook_on) return;

  auto place =
      std::ranges::find_if(spans, [&](const OpenSpan& x) { return is_native(kind_of(x.label)); });
  if (place != spans.begin()) since = std::max(since, (place - 1)->start);
  for (int32_t label : labels) {
    size_t row = slice_.spans.add(since, 0, label, track.index);
    slice_.spans.set(Extra::kResumed, row, 1);  // samples cannot count calls
    set_args(slice_.spans, row, kStandInArguments);
    estimated_labels_.insert(label);
    place = spans.insert(place, {row, kNeverEnded, label, since, kNone, kNone, true}) + 1;
  }
}

void Decoder::end_stand_ins(OpenTrack& track, size_t first, int64_t time) {
  auto ended =
      std::remove_if(track.spans.begin() + first, track.spans.end(), [&](const OpenSpan& span) {
        if (span.is_stand_in)
          slice_.spans.duration[span.row] = std::max<int64_t>(time - span.start, 0);
        return span.is_stand_in;
      });
  track.spans.erase(ended, track.spans.end());
}

// The labels that the hook would have given the sample's frames, outermost first: those on the
// thread's own track, and those on its task's.
std::array<std::vector<int32_t>, 2> Decoder::functions_in(const Sighting& sighting) {
  std::vector<int32_t> frames;
  for (int32_t at = sighting.stack; at >= 0; at = samples_.stacks[at].parent) {
    frames.push_back(samples_.stacks[at].frame);
  }
  const Catalog::HookChange& hook = process_->catalog.hook_changes[0];
  std::array<std::vector<int32_t>, 2> labels;
  bool is_in_task = false, is_in_import = false;
  for (auto id = frames.rbegin(); id != frames.rend(); ++id) {
    const SampledFrame& frame = samples_.frames[*id];
    is_in_task |= sighting.task >= 0 && frame.flags & StoredCode::kCoroutine;
    if (frame.flags & StoredCode::kUsers) is_in_import = false;
    bool is_import = hook.traces_imports && frame.flags & StoredCode::kImport &&
                     !std::exchange(is_in_import, true);
    if (!is_import && !hook.traces_libraries && !(frame.flags & StoredCode::kUsers)) continue;
    auto [known, is_new] = stand_in_labels_.try_emplace({*id, is_import});
    if (is_new) {
      if (frame.flags & StoredCode::kUsers) own_files_.insert(frame.file);
      std::string label(1, static_cast<char>(is_import ? Kind::kImport : Kind::kCall));
      label +=
          is_import ? frame.called : call_span_name(frame.function, frame.file, frame.first_line);
      known->second = labels_.intern(label);
    }
    labels[is_in_task].push_back(known->second);
  }
  return labels;
}

// Goes on to the end of the current thread, but not into a later thread that has its tid. Returns
// how many of that tid's sightings have then been used.
size_t Decoder::finish_stand_ins() {
  std::span<const Sighting> sightings = stand_ins_.sightings;
  auto gone = std::ranges::find(sightings, kThreadGone, &Sighting::stack);
  if (!stand_ins_.is_gone) stand_in_until(gone == sightings.end() ? INT64_MAX : gone->time);
  StandIns finished = std::exchange(stand_ins_, {});
  return process_->sightings[finished.tid].size() - finished.sightings.size();
}

// The threads that began after the hook was removed may have recorded nothing themselves.
void Decoder::stand_in_for_other_threads() {
  lost_beginning_ = false;
  for (const auto& [tid, sightings] : process_->sightings) {
    for (size_t used = process_->sightings_used[tid]; used < sightings.size(); end_thread()) {
      tracks_.begin_thread_of_tid(tid);
      begin_stand_ins(tid, used);
      used = finish_stand_ins();
    }
  }
}

}  // namespace tickline
