"""The public analyses. Each takes a trace, the path of one, or the path of a folder of ranks.

The ranks of a folder are analysed in local processes or, given a `client`, on its Dask cluster.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, overload

from tickline._analysis.copy_totals import CopyReport
from tickline._analysis.queue_report import IdleReport, QueueReport
from tickline._analysis.step_split import StepReport
from tickline._analysis.summary import Summary
from tickline._load import is_rank_folder
from tickline._model.errors import ArgumentError
from tickline._model.paths import StrPath
from tickline._model.trace import Trace
from tickline._ranks import questions

if TYPE_CHECKING:
    from tickline._ranks.report import RanksReport


@overload
def summarize(trace: Trace, raw: bool = ...) -> Summary: ...
@overload
def summarize(trace: StrPath, raw: bool = ..., *, client: Any = ...) -> Summary | RanksReport: ...
def summarize(trace: Trace | StrPath, raw: bool = False, *, client: Any = None) -> Any:
    """Count and time the spans of each name.

    `raw` turns off torch.profiler's conventions: nothing is folded, hidden, demangled or grouped.
    """
    return _ask(trace, questions.TableQuestion(raw), client)


@overload
def queue_depth(trace: Trace, raw: bool = ...) -> QueueReport: ...
@overload
def queue_depth(
    trace: StrPath, raw: bool = ..., *, client: Any = ...
) -> QueueReport | RanksReport: ...
def queue_depth(trace: Trace | StrPath, raw: bool = False, *, client: Any = None) -> Any:
    """Each queue's depth over time, its peak and mean, its waits and its idle time."""
    return _ask(trace, questions.QueueQuestion(raw), client)


@overload
def idle_time(trace: Trace, raw: bool = ...) -> IdleReport: ...
@overload
def idle_time(
    trace: StrPath, raw: bool = ..., *, client: Any = ...
) -> IdleReport | RanksReport: ...
def idle_time(trace: Trace | StrPath, raw: bool = False, *, client: Any = None) -> Any:
    """Why each device or queue sat idle, with the spans that starved it ranked."""
    return _ask(trace, questions.IdleQuestion(raw), client)


@overload
def copies(trace: Trace) -> CopyReport: ...
@overload
def copies(trace: StrPath, *, client: Any = ...) -> CopyReport | RanksReport: ...
def copies(trace: Trace | StrPath, *, client: Any = None) -> Any:
    """Count, bytes and bandwidth of the copies in each direction."""
    return _ask(trace, questions.CopiesQuestion(), client)


@overload
def steps(trace: Trace) -> StepReport: ...
@overload
def steps(trace: StrPath, *, client: Any = ...) -> StepReport | RanksReport: ...
def steps(trace: Trace | StrPath, *, client: Any = None) -> Any:
    """Each step's time, split into device work, data wait and host work."""
    return _ask(trace, questions.StepsQuestion(), client)


def _ask(trace: Trace | StrPath, question: questions.Question, client: Any) -> Any:
    if isinstance(trace, str | os.PathLike) and is_rank_folder(trace):
        # Most callers have one trace, and need not wait for multiprocessing to load.
        from tickline._ranks.folder import ask_ranks

        return ask_ranks(os.fspath(trace), question, client=client)
    if client is not None:
        raise ArgumentError("a client shares out the ranks of a folder, so pass a folder's path")
    if isinstance(trace, str | os.PathLike):
        return question.answer_path(trace)
    return question.answer(trace)
