"""Every note that tickline can leave: its code, its message, and whether it reports a loss.

docs/notes.md lists the same codes, and a test compares the two. A process that is recording
imports this, so it imports almost nothing itself.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    message: str  # with `{fields}` for the details, and never with the count
    unit: str  # what the count is of
    # Counts or times may be incomplete. The gate then refuses to compare, because missing work
    # looks just like a speed-up.
    is_loss: bool
    # The events that it counts are kept in an export, so a reader counts them again.
    is_recounted: bool = False
    # It says why a profile has no spans, so no further explanation is needed.
    explains_no_spans: bool = False


def _loss(message: str, unit: str = "times", **flags: bool) -> Entry:
    return Entry(message, unit, True, **flags)


def _remark(message: str, unit: str = "times", **flags: bool) -> Entry:
    return Entry(message, unit, False, **flags)


_RECORDING = {
    "empty": _loss("{subject} has no spans{why}"),
    "dropped_spans": _loss("spans were dropped {cause}", "spans", explains_no_spans=True),
    "dropped_marks": _loss("marks and counters were dropped {cause}", "marks"),
    "dropped_ends": _loss("the ends of spans were dropped, so those spans are too long", "spans"),
    "overwritten_spans": _loss(
        "older spans were dropped to keep the newest within max_bytes ({limit})",
        "spans",
        explains_no_spans=True,
    ),
    "overwritten_marks": _loss(
        "older marks and counters were dropped to keep the newest within max_bytes ({limit})",
        "marks",
    ),
    "overwritten_children": _loss(
        "the files of child processes that had ended were removed to keep the newest within "
        "max_bytes ({limit})",
        "processes",
    ),
    "overwritten_blocks": _loss(
        "blocks of older events were overwritten while they were being read, so their events are "
        "missing and are in no count",
        "blocks",
    ),
    "kept_slow": _loss(
        "only the stretches around requests and steps that took over {time} were kept, so these "
        "counts and times are not those of the whole run",
        "slow ones",
    ),
    "nothing_slow": _loss(
        "nothing was kept, since no request or step took over {time}", explains_no_spans=True
    ),
    "slow_passed_over": _loss(
        "some requests or steps that took over {time} were not saved, since they came too often, "
        "the folder held four times max_bytes, or it could not be written",
        "slow ones",
        explains_no_spans=True,
    ),
    "kept_in_part": _loss(
        "the start of a slow stretch had been overwritten before it was saved; raise max_bytes",
        "stretches",
    ),
    "endless_spans": _loss(
        "spans are left out because the blocks that held their ends were overwritten or damaged",
        "spans",
        explains_no_spans=True,
    ),
    "unnamed_events": _loss(
        "some events are called {name}, because names filled half of max_bytes; "
        "put what varies in a span's arguments, not in its name",
        "events",
    ),
    "clipped_spans": _remark(
        "spans that were still open when the recording ended are clipped there", "spans"
    ),
    "unmatched_ends": _remark(
        "spans that began before the recording, or on another thread, are left out", "spans"
    ),
    "recording_failed": _loss("process {pid} stopped recording: {cause}"),
    "incomplete": _loss("{process} did not stop its profile; {effect}"),
    "program_died": _remark("the program ended with an uncaught {error}"),
    "open_at_end": _loss("at the end, {thread} was in {stack}"),
    "still_recording": _loss("process {pid} is still recording"),
    "capture_removed": _loss(
        "the capture in {folder!r} was removed, or this process lost its access to it"
    ),
    "replaced_itself": _remark(
        "process {pid} replaced itself with exec, and its recording ends there"
    ),
    "own_profile": _loss(
        "process {pid} ran a profile of its own, and its events of that time are only in that "
        "profile"
    ),
    "calls_muted": _remark(
        "to keep to the overhead budget, some functions were muted, so their rows are partial and "
        "their other calls count as their callers' self time: {names}",
        "functions",
    ),
    "calls_estimated": _remark(
        "to keep to the overhead budget, Python 3.11's profile hook was off for part of the run, "
        "where calls were not counted and times are estimated from samples; those functions' rows "
        "are marked partial, and `--max-overhead off` gives exact ones",
        "functions",
    ),
    "operators_partial": _remark(
        "to keep to the overhead budget, torch's operators were recorded only part of the time, so "
        "their rows are partial and their other time counts as their callers' self time; "
        "`--max-overhead off` records them all",
        "traces",
    ),
    "overhead_out_of_reach": _remark(
        "on Python 3.11, the profile hook slows all Python code even where its calls are muted, so "
        "the overhead may be far above its budget; the hook can be removed only if there are "
        "samples, and neither stacks nor modules are recorded"
    ),
    "samples_missing": _remark("samples are missing because {cause}"),
    "dropped_samples": _remark("the later samples were dropped {cause}", "records"),
    "overwritten_samples": _remark(
        "the earlier samples were overwritten, to keep within max_bytes ({limit})", "records"
    ),
    "calls_untraced": _loss("Python calls are not traced: {cause}"),
    "hook_failed": _loss("{loss}: {error}"),
}

_CHILDREN = {
    "unrecorded_children": _remark("Python subprocesses are missing: {cause}", "processes"),
    "unrecorded_interpreters": _remark(
        "the tasks of an InterpreterPoolExecutor are missing: "
        "tickline cannot load in a subinterpreter"
    ),
    "children_lost": _loss("child processes are missing: {cause}", "processes"),
    "child_hooks_failed": _loss("process {pid} records only its marked spans: {error}"),
    "children_outlived": _loss(
        "child processes were still running when the program ended, and are cut off at that time",
        "processes",
    ),
}

_TORCH = {
    "compiled_spans": _remark(
        "spans inside code that torch.compile has compiled are not recorded", explains_no_spans=True
    ),
    "torch_profiler_used": _remark(
        "operators come from torch's own profiler, which misses other Python threads"
    ),
    "operators_missing": _loss("operators are not recorded: {cause}"),
    "allocations_missing": _loss(
        "allocations are missing for the time in which torch.profiler was running too"
    ),
    "not_paused": _loss("this torch's profiler cannot pause, so it recorded throughout"),
}

_CUDA = {
    "cuda_missing": _loss("CUDA is not recorded: {cause}"),
    "cuda_started_late": _loss(
        "the program's first CUDA work may be missing; "
        "ask for ProfilerActivity.CUDA to record it from the start"
    ),
    "cuda_unflushed": _loss(
        "process {pid} was still recording CUDA, so its latest work may be missing"
    ),
    # csrc/cuda/losses.cpp counts the rest, and stores only their codes.
    "cuda_dropped": _loss("CUPTI dropped CUDA records because it had no room for them", "records"),
    "cuda_overflowed": _loss(
        "CUDA records were dropped because they came faster than they could be decoded; "
        "raise max_bytes",
        "records",
    ),
    "cuda_unstamped": _loss("CUDA records whose times CUPTI lost are left out", "records"),
    "cuda_mistimed": _loss("CUDA records with impossible times are left out", "records"),
    "cuda_unreadable": _loss("CUPTI buffers could not be read to their end", "buffers"),
    "cuda_unreturned": _loss(
        "CUPTI still held buffers when the profile stopped, so their records are missing", "buffers"
    ),
    "cuda_clock_set": _loss(
        "the system's clock was set during the profile, so CUDA work from just before then is "
        "shifted or missing"
    ),
}

_CAPTURE_FOLDERS = {
    "damaged_bytes": _loss(
        "part of a capture file is damaged or cut off, and its events are missing", "bytes"
    ),
    "damaged_records": _loss("damaged records were skipped, so figures may be wrong", "records"),
    "damaged_arguments": _remark("damaged arguments are left out", "sets of arguments"),
    "unreadable_file": _loss("skipped {file}: {cause}"),
    "earlier_runs": _remark(
        "earlier runs in this folder are left out; to read one, name one of its files", "runs"
    ),
}

_TRACE_FILES = {
    "truncated": _loss("the file is cut off, so only the events before the cut were read"),
    "unclosed_array": _loss(
        "the file has no closing bracket, so its writer may have been stopped early"
    ),
    "no_phase": _loss("entries with no phase (ph) were skipped", "entries"),
    "bad_time": _loss(
        "events whose time (ts) is missing, not a number or out of range were skipped", "events"
    ),
    "bad_duration": _loss(
        "spans whose duration is missing, negative or out of range were skipped", "spans"
    ),
    "unmatched_end": _remark("end events (E) with no begin were skipped", "events"),
    "unmatched_begin": _loss("begin events (B) that never end were skipped", "events"),
    "bad_counter": _remark("counter values that are not numbers were skipped", "values"),
    "bad_args": _remark("arguments (args) that are not an object were skipped", "events"),
    "non_finite": _remark("a bare NaN or inf, which JSON does not allow, was accepted", "values"),
    "bad_encoding": _remark(
        "strings that are not valid UTF-8 had their bad bytes replaced", "strings"
    ),
    "bad_escape": _remark(
        "strings with a raw control character or a stray backslash were read as written", "strings"
    ),
    "trailing_comma": _remark("commas before a closing bracket were ignored", "commas"),
    "size_from_launch": _remark(
        "copies that state no size were given the size on their launch call", "copies"
    ),
    "device_work_unrecognised": _remark(
        "these tracks look like a device's, but their dialect is not known, so their work is in no "
        "queue, copy or device time: {tracks}",
        "tracks",
    ),
    "collectives_unrecognised": _remark(
        "this device's collectives are not told from its other work, so their copies, reductions "
        "and waits count as ordinary tasks"
    ),
    "overflow": _loss(
        "the durations add up to over 292 years, so totals are not reliable", is_recounted=True
    ),
    "other_phase": _remark(
        "async, sample and object events are left out of the totals, though an export keeps them",
        "events",
        is_recounted=True,
    ),
    "not_work": _remark(
        "events that are not work, such as the profiler's own span, are left out of the totals",
        "events",
        is_recounted=True,
    ),
}

_NSIGHT = {
    "tables_not_read": _remark("the events in these tables are left out: {tables}", "tables"),
    "graphs_as_tasks": _remark(
        "each launch of a CUDA graph counts as one task, with the gaps inside it; record with "
        "--cuda-graph-trace=node to see its kernels and copies",
        "launches",
    ),
}

_EXPORTS = {
    "no_clock_anchor": _remark(
        "the clock of {files} is not tied to real time, so {assumption}", "files"
    ),
    "cut_by_step": _loss("events outside step {step} were left out of the export", "events"),
    "cut_by_window": _loss("events outside {start} to {end} were left out of the export", "events"),
    "cut_by_duration": _loss("events shorter than {time} were left out of the export", "events"),
    "cut_partners": _loss(
        "arrows and async spans whose other end was cut away were left out of the export", "events"
    ),
    "not_in_pftrace": _loss(
        "other tools' async events and arrows are left out of a .pftrace; .json keeps them",
        "events",
    ),
}

_ANALYSES = {
    "unfinished_requests": _remark(
        "requests that had not finished when the recording ended are in no figure; the oldest had "
        "taken {time}",
        "requests",
    ),
    "tasks_without_launch": _remark(
        "tasks whose launch is not in the trace count as busy time but not as queue depth", "tasks"
    ),
    "launches_without_task": _loss(
        "launches whose task is not in the trace are left out of queue depth", "launches"
    ),
    "unstamped_tasks": _loss(
        "tasks with a timestamp of 0, which means that their time was lost, are left out", "tasks"
    ),
    "clock_skew": _remark(
        "the clocks disagree ({skew}), so some tasks seem to start before their launch; "
        "they count as not having waited",
        "tasks",
    ),
    "unsized_copies": _remark(
        "copies that state no size are left out of bytes and bandwidth", "copies"
    ),
    "steps_from_optimizer": _remark(
        "steps were not marked, so each was taken to end with the optimizer's step", "steps"
    ),
    "steps_on_device": _remark(
        "the host ran ahead of the device, so a step's time is the device's period", "steps"
    ),
    "steps_without_tasks": _remark(
        "a model server's steps are left out where their device work is not in the trace", "steps"
    ),
    "graphs_unjoined": _remark(
        "{share} of the device time is in replayed graphs, whose kernels have no operators or "
        "shapes. Record their capture, and pass that trace with --graphs: in vLLM, set "
        "capture_torch_profiler in --profiler-config; in SGLang, pass --enable-profile-cuda-graph "
        "and set SGLANG_ENABLE_CUDA_GRAPH_CAPTURE_TRACE=1; elsewhere, profile the code that "
        "captures them, with record_shapes=True",
        "tasks",
    ),
    "graphs_joined": _remark(
        "the operators behind graphs' kernels are from the trace of their capture. They did not "
        "run on the host here, so their host time means nothing",
        "tasks",
    ),
    "graphs_unmatched": _remark(
        "some replayed graphs got no operators; for the first of them, {cause}", "launches"
    ),
    "steps_from_loader": _remark(
        "steps were not marked, so each was taken to begin as a DataLoader's batch was fetched",
        "steps",
    ),
    "operators_sampled": _remark(
        "operators were recorded in {covered}, and whatever needs them comes from that part",
        "ranks",
    ),
    "overhead_measured": _remark(
        "recording operators added {time} ({share}) to each step that has them, going by the steps "
        "around it; the steady steps' figures, findings and predictions leave that out",
        "ranks",
    ),
    "overhead_unmeasured": _remark(
        "there are too few steps of a similar length to measure what recording operators cost, so "
        "that is not subtracted",
        "ranks",
    ),
    "clipped_to_step": _remark(
        "spans that reach beyond step {step} count only with their part inside it", "spans"
    ),
    "allocations_without_addresses": _remark(
        "allocations that state no address are missing from the lists of live blocks", "events"
    ),
    "replayed_in_slices": _remark(
        "this run is replayed a stretch at a time, so a change cannot move work from one stretch "
        "into another",
        "stretches",
    ),
    "calls_on_one_side": _loss("only one side traced Python calls, which slows it"),
    "allocations_on_one_side": _loss(
        "only one side recorded allocations, so only the bytes copied can be compared"
    ),
}

_REPLAY = {
    "inferred_waits": _remark("inferred from their times: waits {what}", "waits"),
    "refused_waits": _remark(
        "dependencies that the recorded times contradict were left out of the replay", "of them"
    ),
    "unpaired_collectives": _remark(
        "collectives with no partner on another rank keep their recorded time, which includes "
        "waiting for the other ranks",
        "collectives",
    ),
    "unexplained_waits": _remark(
        "the run waited {time} for something that is not in the trace, such as a socket or "
        "another program, so that time is replayed like its own work"
    ),
    "outside_clients": _remark(
        "tasks seem to begin on input from outside the trace, as a server's requests do, so "
        "its clients decide how long it runs"
    ),
    "unrecorded_waits": _remark(
        "waits between threads were not recorded, so some may be taken for work; record with "
        "`tickline run` or profile(executors=True)"
    ),
    "shared_cores": _remark(
        "threads or processes work at the same time, and without samples the replay does not know "
        "how they compete for cores, for the GIL or for locks"
    ),
    "shared_device": _remark(
        "streams work at the same time, and the replay does not model how they compete for a device"
    ),
    "unscaled_waits": _remark(
        "{share} of the scaled spans' time is waiting for other work, which does not scale with "
        "them; name that work to scale it"
    ),
    "unscaled_device_work": _remark(
        "the scaled spans launched {time} of device work, which does not scale with them; name "
        "its kernels to scale it"
    ),
}

_HARDWARE = {
    "work_unknown": _remark(
        "some operators have no FLOPs or bytes, because their shapes, types or other inputs are "
        "missing or cannot be counted; --shapes or record_shapes=True records them",
        "calls",
    ),
    "work_untimed": _remark(
        "calls that were cut short, or whose device work is not in the trace, count in FLOPs and "
        "bytes but in no rate",
        "calls",
    ),
    "timed_on_host": _remark(
        "the machine has a GPU but the trace has none of its work, so the rates use the host's "
        "time; they hold only for operators that ran on the CPU"
    ),
    "no_roofline": _remark(
        "some calls have no share of the roofline, because {cause}; --peak gives the rates", "calls"
    ),
    "above_roofline": _remark(
        "a share above 100% means that the data came from a cache, that the algorithm needs fewer "
        "FLOPs than are counted, or that the peak is too low",
        "rows",
    ),
    "collectives_of_one_rank": _remark(
        "one rank's record cannot tell waiting from transfer, so the bandwidth is a lower bound; "
        "a folder with every rank's trace can",
        "calls",
    ),
    "collectives_one_sided": _remark(
        "collectives in which a rank may finish before another begins, such as broadcasts and "
        "sends, and those of an unknown kind, have an unknown wait; their bandwidth is over "
        "their whole time",
        "calls",
    ),
    "collectives_unmatched": _remark(
        "records of collectives were not matched across ranks, because {cause}; their wait is "
        "unknown, and their bandwidth a lower bound",
        "calls",
    ),
    "collectives_lack_ranks": _remark(
        "some ranks of a group have no records here, so waiting for those counts as transfer, and "
        "one of them may have come last",
        "calls",
    ),
    "collective_clocks_differ": _remark(
        "the ranks' clocks disagree, so they were aligned by the ends of their collectives", "calls"
    ),
    "collectives_overlap": _remark(
        "some collectives of one rank ran at the same time, so their times and waits add up to "
        "more than the time that passed",
        "calls",
    ),
    "collectives_unsized": _remark(
        "collectives that state no size have no bytes or bandwidth; --shapes or "
        "record_shapes=True records it",
        "calls",
    ),
    "collectives_unfinished": _remark(
        "collectives that had not ended, or whose time was lost, are left out", "calls"
    ),
    "collectives_without_kernel": _remark(
        "collectives that were launched but have no kernel in the trace are left out", "calls"
    ),
    "group_size_unknown": _remark(
        "collectives whose process group is of unknown size have no bus bandwidth", "calls"
    ),
    "group_size_assumed": _remark(
        "the trace does not list the process groups and shows no sign of a smaller one, so "
        "collectives were taken to span the whole job",
        "calls",
    ),
}

_RANKS = {
    "unreadable_rank": _loss("{error}"),
    "not_a_trace": _remark("skipped {file}: it is {what}, but not a trace"),
    "passed_over": _remark("skipped {files}: {cause}", "files"),
    "beside_ranks": _remark("{skipped}; no rank of the job is missing", "files"),
    "ranks_missing": _remark("{job} has no trace here of rank {ranks}", "ranks"),
    "ranks_renumbered": _remark(
        "the names of files in different subfolders give the same rank, so they were numbered in "
        "order",
        "files",
    ),
    "rank_assumed": _remark(
        "files that give no rank, inside or in their name, were numbered in order", "files"
    ),
    "rank_repeated": _loss(
        "some files have the same rank as another, as those of several cycles or runs do", "files"
    ),
    "launcher_left_out": _remark(
        "processes that have no rank, such as the launcher, are left out", "processes"
    ),
    "rank_without_steps": _loss(
        "ranks that mark no step are left out of the search for a straggler", "ranks"
    ),
}

_GATE = {
    "command_failed": _loss("{command} failed with {status}{last_line}"),
    "command_hung": _loss("{command} did not finish in {seconds:.0f} s; raise --max-time"),
    "missing_side": _loss("there is no {path!r}{where}"),
    "unreadable": _loss("{error}"),
    "git_failed": _loss("{error}"),
    "wrong_revision": _loss(
        "the baseline imported {module} from {file}, not from {revision}; "
        "put the folder that holds its source on PYTHONPATH"
    ),
    "same_commit": _loss(
        "the checkout is at {revision} and no tracked file has changed, so both sides are the same "
        "code; give --against the commit before your change"
    ),
    "nothing_gated": _loss("nothing that either side recorded is gated"),
    "no_limit": _loss("with the threshold off, {pattern!r} needs a limit of its own"),
    "missing_span": _loss("neither side has {pattern!r}{hint}"),
    "vanished_span": _loss("{name!r} is gated, and has vanished from the candidate"),
    "partial_span": _loss(
        "{name!r} is gated, but an overhead budget let only some of its calls be recorded; "
        "record without max_overhead, or mark it with tickline.span"
    ),
    "resumptions_counted": _loss(
        "{name!r} is a generator or coroutine, and one side counts each of its resumptions as a "
        "call; record that side again with this release"
    ),
    "other_machine": _loss("the times are from different machines ({differences})"),
    "new_span": _loss("the baseline has no {name!r}, so its limit cannot be applied"),
    "no_bytes": _loss(
        "neither side has any bytes in {pattern!r}; only marked or device copies, and torch's "
        "allocations, are measured"
    ),
    "machine_unknown": _remark("one side does not say which machine it was timed on"),
    "calls_traced": _remark("both sides traced Python calls, so more calls look slower"),
    "single_run": _remark(
        "one run does not show how much times vary: give several traces for each side, state the "
        "variation with --drift, or gate only counts and bytes with --threshold off"
    ),
    "not_interleaved": _remark(
        "the two sides did not run in turn, so a change in the machine's speed looks like a "
        "change in the code; --drift allows for it"
    ),
    "out_of_time": _remark(
        "the time ran out before the verdict was clear; raise --max-time, or gate counts and bytes"
    ),
    "culprits_incomplete": _remark("a traced run of {command} lost data: {loss}"),
}

CATALOG = {
    **_RECORDING,
    **_CHILDREN,
    **_TORCH,
    **_CUDA,
    **_CAPTURE_FOLDERS,
    **_TRACE_FILES,
    **_NSIGHT,
    **_EXPORTS,
    **_ANALYSES,
    **_REPLAY,
    **_HARDWARE,
    **_RANKS,
    **_GATE,
}

# A file that a later release wrote may have other codes. To be safe, those count as losses.
_UNKNOWN = _loss("", "times")


def entry_for(code: str) -> Entry:
    return CATALOG.get(code, _UNKNOWN)


def message_for(code: str, /, **fields: object) -> str:
    return CATALOG[code].message.format(**fields)
