"""Stores which GPUs a process had, under Kineto's keys, so that its trace has a roofline."""

from tickline._record import facts
from tickline._record.import_hooks import imported
from tickline._record.sources.base import Source

_KEYS = {
    "name": "name",
    "totalGlobalMem": "total_memory",
    "computeMajor": "major",
    "computeMinor": "minor",
    "numSms": "multi_processor_count",
}


class Gpus(Source):
    def stop(self) -> None:
        # Asking any sooner would initialise CUDA, after which the program's forks cannot use it.
        if (cuda := imported("torch.cuda")) and cuda.is_initialized():
            devices = map(cuda.get_device_properties, range(cuda.device_count()))
            listed = [
                {"id": number} | {key: getattr(device, name) for key, name in _KEYS.items()}
                for number, device in enumerate(devices)
            ]
            facts.publish(metadata={"deviceProperties": listed})
