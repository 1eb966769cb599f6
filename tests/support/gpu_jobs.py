"""Kineto's traces of imagined GPU jobs. Times are in microseconds."""

from contextlib import contextmanager

from support.traces import complete, kernel_event, launch_event, write_trace

H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "numSms": 132, "totalGlobalMem": 85 * 10**9}
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n"
ADD = "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float> >(int)"
SOFTMAX = "void at::native::cunn_SoftMaxForward<8, float, at::native::SoftMaxForwardEpilogue>(int)"
ALL_REDUCE, SEND = "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "ncclDevKernel_SendRecv"


class Job:
    """A thread that launches tasks, and streams that run each as soon as they can."""

    def __init__(self, runtime="cuda"):
        self.events, self.now, self.free, self._runtime = [], 0, {}, runtime

    @contextmanager
    def span(self, name, category="user_annotation", **args):
        event = complete(name, self.now, 0, category, **args)
        self.events.append(event)
        self.now += 1
        yield
        self.now += 1
        event["dur"] = self.now - event["ts"]

    def step(self, number):
        return self.span(f"ProfilerStep#{number}")

    def operator(self, name, *shapes):
        described = {"Input Dims": list(shapes), "Input type": ["c10::BFloat16"] * len(shapes)}
        return self.span(name, "cpu_op", **(described if shapes else {}))

    def work(self, name, time):
        with self.span(name, "python_function"):
            self.now += time

    def call(self, name, time=3, **args):
        """Returns its correlation id."""
        number = len(self.events) + 1
        self.events.append(launch_event(self.now, number, self._runtime + name, time, **args))
        self.now += time
        return number

    def run(self, name, time, launch, stream=7, after=0, **args):
        start = max(self.now + 2, self.free.get(stream, 0), after)
        category = "gpu_memcpy" if name.startswith("Memcpy") else "kernel"
        self.events.append(kernel_event(start, time, launch, name, category, stream, **args))
        self.free[stream] = start + time

    def kernel(self, name, time, operator=None, *shapes, **options):
        if operator is None:
            return self.run(name, time, self.call("LaunchKernel"), **options)
        with self.operator(operator, *shapes):
            return self.kernel(name, time, **options)

    def copy(self, kind, time, size=1 << 24, **options):
        self.run(f"Memcpy {kind}", time, self.call("MemcpyAsync"), bytes=size, **options)

    def sync(self):
        self.call("DeviceSynchronize", max([0, *(x - self.now for x in self.free.values())]) + 3)

    def save(self, path, **members):
        return write_trace(path, self.events, **{"deviceProperties": [H100], **members})


LAYER = (("aten::mm", GEMM, 300), ("aten::add", ADD, 20), ("aten::mm", GEMM, 100))


def capture_of(*sizes, layer=LAYER, runtime="hip"):
    """A graph of one layer for each batch size. Only ROCm's launches name their kernels."""
    job = Job(runtime)
    for size in sizes:
        with job.span(f"capture_{size}_FULL"):
            job.call("StreamBeginCapture")
            with job.span("nn.Module: Layer_0", "python_function"):
                for number, (operator, kernel, _) in enumerate(layer):
                    with job.operator(operator, [size, 512 + number], [512 + number, 64]):
                        job.call("LaunchKernel", **({"kernel": kernel} if runtime == "hip" else {}))
            job.call("StreamEndCapture")
    return job


def replay(job, layer=LAYER, streams=(7,)):
    launch = job.call("GraphLaunch")
    for number, (_, kernel, time) in enumerate(layer):
        after = max(job.free.values(), default=0)
        job.run(kernel, time, launch, streams[number % len(streams)], after)


def decoding(*sizes, runtime="hip", **options):
    """vLLM's steps of these sizes, each of which replays a graph."""
    job = Job(runtime)
    for size in sizes:
        with job.span(f"execute_context_0(0)_generation_{size}({size})"):
            replay(job, **options)
    return job
