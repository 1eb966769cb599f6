"""Records a process's rank as soon as it joins a process group.

A rank that torch.multiprocessing or Lightning started has none in its environment, and by the time
that it stops it may have destroyed its group, or have been killed.
"""

from tickline._record import facts
from tickline._record.identity import distributed_info
from tickline._record.patching import patch
from tickline._record.sources.base import Source


class Rank(Source):
    def start(self) -> None:
        # Programs import init_process_group under their own names, but it always calls this.
        patch(
            self.undo,
            "torch.distributed.distributed_c10d",
            "_update_default_pg",
            "this process's rank is missing",
            after=lambda arguments: facts.publish(metadata=distributed_info()),
        )
