"""Each finding about a device, on a trace that is built to have it or to look as if it did."""

import random

import pytest

import tickline
from support.gpu_jobs import ADD, ALL_REDUCE, GEMM, SEND, SOFTMAX, Job
from support.traces import complete, note_counts
from tickline._analysis.explain.account import account_of
from tickline._analysis.explain.analysis import explain
from tickline._analysis.explain.checks.devices.kernels import wasteful_kernels
from tickline._analysis.run import Run
from tickline._model.trace import timeline_of
from tickline._model.windows import InMemory

US = 1000


@pytest.fixture
def problems(tmp_path):
    def find(job, **members):
        findings = tickline.explain(job.save(tmp_path / "job.json", **members)).findings
        return [x for x in findings if x.code != "hotspot"]

    return find


def training(body, steps=6, syncs=True, runtime="cuda"):
    job = Job(runtime)
    for number in range(steps):
        with job.step(number):
            body(job, number)
            if syncs:
                job.sync()
    return job


def codes(findings):
    return [x.code for x in findings]


def compute(job, number=0):
    job.kernel(GEMM, 10_000)


def test_a_device_that_only_computes_has_no_problem(problems):
    assert problems(training(compute)) == []


@pytest.mark.parametrize("is_before", [True, False])
def test_idle_time_at_either_edge_of_a_lone_step_counts(problems, is_before):
    job = Job()
    with job.step(0):
        job.work("app.py(3): prepare", 30_000 * is_before)
        compute(job)
        job.work("app.py(9): finish", 40_000 * (not is_before))
    (found,) = problems(job)
    assert found.code == "queue_starved"
    assert found.names[0].endswith("prepare" if is_before else "finish")
    assert (found.saving_ns, found.is_bound) == (10_000 * US, True)


def test_a_step_whose_last_kernels_were_lost_is_not_starved(problems):
    job = Job()
    with job.step(0):
        compute(job)
        job.call("LaunchKernel")
        job.now += 50_000
    assert problems(job) == []


def test_a_step_that_an_export_cut_is_not_starved(tmp_path):
    job = training(lambda job, _: [(job.kernel(GEMM, 1000), job.sync()) for _ in range(50)], 1)
    tickline.export(tickline.load(job.save(tmp_path / "a.json")), tmp_path / "b.json", end="20ms")
    assert codes(tickline.explain(tmp_path / "b.json").findings) == ["hotspot"]


def test_a_wait_for_work_from_before_the_trace_has_no_cause(problems):
    job = Job()
    job.kernel(ADD, 5, stream=8)
    job.kernel(GEMM, 10_000, after=50_000)
    assert problems(job) == []


def test_a_host_that_runs_ahead_has_the_devices_steps(tmp_path):
    report = tickline.steps(training(compute, syncs=False).save(tmp_path / "job.json"))
    assert [step.total_ns // US for step in report.steps[1:]] == [10_000] * 5
    assert all(x.total_ns == x.device_ns + x.host_ns + x.data_wait_ns for x in report.steps)
    assert note_counts(report)["steps_on_device"] == 6


def test_a_host_that_keeps_pace_has_its_own_steps(tmp_path):
    assert "steps_on_device" not in note_counts(
        tickline.steps(training(compute).save(tmp_path / "a"))
    )


def loads_module(job):
    job.run("new_kernel", 10, job.call("LaunchKernel", 400_000))


def tunes(job):
    with job.operator("aten::cudnn_convolution"):
        for _ in range(8):
            job.kernel("volta_scudnn_128x64", 50_000)
            job.call("EventSynchronize", 50_005)


def states_loading(job):
    job.events.append(complete("Lazy Function Loading", job.now, 400_000, "overhead", -1, 0))
    job.now += 400_000


@pytest.mark.parametrize(
    "once", [loads_module, tunes, states_loading, lambda job: job.call("Malloc", 400_000)]
)
@pytest.mark.parametrize("steps", [1, 2, 6])
def test_what_is_paid_once_is_first_use_and_nothing_else(problems, once, steps):
    def body(job, number):
        compute(job)
        job.sync()
        if number == 0:
            once(job)
        compute(job)

    (found,) = problems(training(body, steps))
    assert (found.code, found.saving_ns) == ("first_use", None)


def test_a_slow_call_in_every_step_is_no_first_use(problems):
    def body(job, number):
        job.call("Free", 60_000)
        compute(job)

    assert codes(problems(training(body))) == ["queue_starved", "synchronisation"]


def test_a_lasting_problem_comes_before_the_first_use_in_a_warm_up_step(problems):
    def body(job, number):
        job.call("Malloc", 3 if number else 900_000)
        job.work("app.py(3): prepare", 15_000)
        compute(job)

    assert codes(problems(training(body, 10, syncs=False))) == ["queue_starved", "first_use"]


def test_the_gaps_after_a_sync_are_its_own_for_as_long_as_it_waited(problems):
    def body(job, number):
        compute(job)
        with job.operator("aten::item"):
            job.sync()
        for _ in range(50):
            job.now += 100
            job.kernel(GEMM, 5)

    assert codes(problems(training(body, syncs=False))) == ["synchronisation"]


def copying(kind, size=1 << 24, compute_us=10_000):
    def body(job, number):
        job.copy(kind, 8_000, size)
        job.kernel(GEMM, compute_us)

    return training(body)


@pytest.mark.parametrize(
    ("job", "word", "is_predicted"),
    [
        (copying("HtoD (Pageable -> Device)"), "pin_memory=True", True),
        (copying("HtoD (Host -> Device)"), "If the host's memory is not pinned", True),
        (copying("HtoD (Pinned -> Device)"), "Copy less, or copy with non_blocking", True),
        (copying("HtoD (Pinned -> Device)", compute_us=100), "only 600us of compute", False),
        (copying("DtoD (Device -> Device)"), "views", False),
        (copying("HtoD (Pageable -> Device)", size=8), "small", False),
    ],
)
def test_advice_fits_the_kind_of_copy(problems, job, word, is_predicted):
    (found,) = problems(job)
    assert (found.code, word in found.advice) == ("copies", True)
    assert (found.saving_ns is not None) == is_predicted


@pytest.mark.parametrize("compute_us", [2_000, 20_000])
def test_overlap_saves_the_shorter_of_the_hidden_work_and_what_hides_it(problems, compute_us):
    job = training(lambda job, _: (job.kernel(GEMM, compute_us), job.kernel(ALL_REDUCE, 8_000)))
    (found,) = problems(job)
    assert found.saving_ns == pytest.approx(6 * min(compute_us, 8_000) * US, rel=0.01)


def test_copies_on_two_streams_still_share_one_engine(tmp_path):
    job = Job()
    for stream in (7, 8):
        job.copy("HtoD (Pinned -> Device)", 1000, stream=stream)
        job.work("pause", 1500)
    job.sync()
    assert tickline.what_if(job.save(tmp_path / "job.json"), {"pause": 0}).predicted_ns >= 2000 * US


def attends(job, number, length=4096, product="aten::bmm", softmax_us=4000):
    with job.span("nn.Module: Attention_0", "python_function"):
        job.kernel(GEMM, 1500, product, [64, length, 64], [64, 64, length])
        job.kernel(ADD, 1000, "aten::mul")
        job.kernel(SOFTMAX, softmax_us, "aten::_softmax")
        job.kernel(GEMM, 1500, product, [64, length, length], [64, length, 64])
    job.kernel(GEMM, 2000)


def test_unfused_attention_saves_at_most_all_but_the_flops_of_its_products(problems):
    (found,) = problems(training(attends))
    assert (found.code, found.names[0], found.is_bound) == (
        "unfused_attention",
        "nn.Module: Attention",
        True,
    )
    assert "80% of the device time" in found.message
    products_ns = 4 * 64 * 4096 * 4096 * 64 / 989.5e3
    assert found.saving_ns == pytest.approx(6 * (8000 * US - products_ns), rel=0.01)


def test_on_a_gpu_with_no_known_rates_there_is_a_finding_and_no_number(problems):
    (found,) = problems(training(attends), deviceProperties=[{"id": 0, "name": "Another GPU"}])
    assert (found.code, found.saving_ns) == ("unfused_attention", None)


@pytest.mark.parametrize("unlike", [{"product": "aten::mm"}, {"softmax_us": 20}])
def test_a_softmax_between_layers_or_over_few_keys_is_not_unfused_attention(problems, unlike):
    job = training(lambda job, number: attends(job, number, **unlike))
    assert "unfused_attention" not in codes(problems(job))


def with_kernels(*kernels, runtime="cuda"):
    def body(job, number):
        with job.span("nn.Module: Block_3", "python_function"):
            for kernel in kernels:
                job.kernel(*kernel)
        job.kernel("flash_fwd_kernel", 5000)

    return training(body, runtime=runtime)


SQUARE = "aten::mm", [4096, 4096], [4096, 4096]
TRITON = "triton_poi_fused_add_0"


@pytest.mark.parametrize(
    ("kernels", "code"),
    [
        ([(ADD, 1000)] * 3, "unfused_kernels"),
        ([(ADD, 1000)] * 2, None),
        ([(TRITON, 1000)] * 5, None),
        ([("ampere_sgemm_128x64_nn", 3000)], "precision"),
        ([("cutlass_80_tensorop_s1688gemm_128x64_nn_align4", 3000)], None),
        ([("void implicit_convolve_sgemm<__half, __half, 1024>(int)", 3000)], None),
        ([("cutlass_75_tensorop_bf16_s1688gemm_bf16_tn_align1", 3000, *SQUARE)], "misaligned"),
        ([("cutlass_80_tensorop_i16832gemm_s8_tn_align16", 3000)], None),
        ([("void cudnn::ops::nchwToNhwcKernel<float>(int)", 3000)], "layout"),
        ([(GEMM, 3000, *SQUARE)], "below_roofline"),
        ([(GEMM, 300, *SQUARE)] * 10, None),
    ],
)
def test_kernels_that_waste_time_are_found_with_their_module(problems, kernels, code):
    found = problems(with_kernels(*kernels))
    assert [(x.code, x.names[0]) for x in found] == ([(code, "nn.Module: Block")] if code else [])


def test_slow_kernels_are_no_finding_while_the_device_waits_for_the_host_anyway(problems):
    def body(job, number):
        for _ in range(40):
            job.kernel("ampere_sgemm_128x64_nn", 300)
            job.now += 500

    assert codes(problems(training(body))) == ["launch_bound"]


@pytest.mark.parametrize(
    ("gpu", "runtime", "said", "unsaid"),
    [
        ("NVIDIA A100-SXM4-80GB", "cuda", "TF32", "GradScaler"),
        ("Tesla V100-SXM2-32GB", "cuda", "GradScaler", "TF32"),
        ("AMD Instinct MI210", "hip", "bfloat16", "TF32"),
    ],
)
def test_the_advice_on_precision_is_for_that_gpu(problems, gpu, runtime, said, unsaid):
    job = with_kernels(("sgemm_128x64", 9000), runtime=runtime)
    (found,) = problems(job, deviceProperties=[{"id": 0, "name": gpu}])
    assert (said in found.advice, unsaid in found.advice, found.is_bound) == (True, False, True)


@pytest.mark.parametrize("kernel", [ADD, "void at::native::multi_tensor_apply_kernel<float>(int)"])
def test_an_optimizer_is_a_finding_if_it_takes_one_tensor_at_a_time(problems, kernel):
    def body(job, number):
        compute(job)
        with job.span("Optimizer.step#Adam.step"):
            for _ in range(300):
                job.kernel(kernel, 2)
                job.now += 60

    assert ("optimizer" in codes(problems(training(body)))) == (kernel == ADD)


def backward(job, sequence):
    return job.span("MmBackward0", "cpu_op", **{"Sequence number": sequence})


@pytest.mark.parametrize("trains", [True, False])
def test_many_brief_collectives_are_a_finding_only_in_training(problems, trains):
    def body(job, number):
        with backward(job, number) if trains else job.operator("aten::mm"):
            for _ in range(100):
                job.kernel(GEMM, 60)
                job.kernel(ALL_REDUCE, 40)

    expected = "frequent_collectives" if trains else "exposed_communication"
    assert codes(problems(training(body))) == [expected]


def test_reducing_after_every_micro_batch_is_found_on_a_device(problems):
    def body(job, number):
        for micro in range(4):
            with job.span("DistributedDataParallel.forward"):
                job.kernel(GEMM, 3000)
            with backward(job, 4 * number + micro):
                job.kernel(ALL_REDUCE, 2000)
        job.sync()
        with job.span("Optimizer.step#SGD.step"):
            job.kernel(ADD, 10)

    (found,) = problems(training(body))
    assert (found.code, "no_sync" in found.advice) == ("frequent_collectives", True)


def explain_ranks(folder, works, meeting):
    """`works(rank, step)` lists the times of a rank's kernels. The ranks then meet."""
    for rank in range(8):

        def body(job, number, rank=rank):
            for time in works(rank, number):
                job.kernel("gemm", time)
            slowest = max(sum(works(other, number)) for other in range(8))
            job.kernel(meeting, slowest - sum(works(rank, number)) + 100)

        info = {"rank": rank, "world_size": 8}
        training(body, 10).save(folder / f"rank{rank}.json", distributedInfo=info)
    return tickline.explain(folder).findings[0]


@pytest.mark.parametrize(
    ("slow", "ranks", "meeting", "code", "word"),
    [
        ([9000], [2], ALL_REDUCE, "straggler", "clocks"),
        ([5000, 4000], [2], ALL_REDUCE, "straggler", "2 of them against 1"),
        ([9000], [2], SEND, "straggler", "clocks"),
        ([9000], [3, 7], SEND, "imbalance", "Move layers"),
        ([9000], [6, 7], SEND, "imbalance", "Move layers"),
        ([9000], [4, 5, 6, 7], SEND, "imbalance", "Move layers"),
        ([9000], [1, 6], SEND, "straggler", "clocks"),
        ([9000], [3, 7], ALL_REDUCE, "straggler", "clocks"),
    ],
)
def test_slow_ranks_are_explained_by_what_differs(tmp_path, slow, ranks, meeting, code, word):
    found = explain_ranks(tmp_path, lambda rank, _: slow if rank in ranks else [5000], meeting)
    assert (found.code, found.names[0], word in found.advice) == (code, "gemm", True)
    assert (tickline.steps(tmp_path).straggler is None) == (code == "imbalance")


def test_ranks_that_are_last_in_turn_have_uneven_inputs(tmp_path):
    found = explain_ranks(tmp_path, lambda rank, step: [9000 if rank == step % 8 else 5000], SEND)
    assert (found.code, "similar length" in found.advice) == ("imbalance", True)
    assert found.saving_ns == pytest.approx(10 * 3500 * US, rel=0.02)


def random_job(seed):
    chance = random.Random(seed)
    names = [GEMM, ADD, ADD, SOFTMAX, "volta_sgemm_64x64", "batched_transpose_4x4"]
    actions = [
        *[lambda job: job.kernel(chance.choice(names), chance.randint(1, 3000))] * 4,
        lambda job: job.kernel(GEMM, chance.randint(1, 3000), *SQUARE, stream=8),
        lambda job: job.copy("HtoD (Pinned -> Device)", chance.randint(1, 3000), stream=9),
        lambda job: job.kernel(ALL_REDUCE, 2000, stream=10, after=job.free.get(7, 0)),
        lambda job: job.work("app.py(1): think", chance.randint(1, 3000)),
        lambda job: job.call("Malloc", chance.choice([3, 3, 80_000])),
        Job.sync,
    ]
    plan = chance.choices(actions, k=chance.randint(1, 30))
    return training(lambda job, _: [act(job) for act in plan], chance.randint(1, 5), seed % 2)


@pytest.mark.parametrize("seed", range(60))
def test_any_job_is_promised_no_less_than_its_streams_need_and_the_same_in_slices(tmp_path, seed):
    trace = tickline.load(random_job(seed).save(tmp_path / "job.json"))
    run = Run.of(trace)
    findings = explain(run).findings
    busiest = max((x.busy_ns for x in tickline.queue_depth(trace).queues), default=0)
    for found in findings:
        if found.code in ("copies", "exposed_communication", "queue_starved", "synchronisation"):
            assert run.recorded.length - (found.saving_ns or 0) >= busiest
    sliced = Run(InMemory(timeline_of(trace), [run.recorded.length // 2]))
    assert account_of(sliced) == account_of(run)
    # A pattern of several kernels in a row may be cut in two.
    one, other = (
        [x.message for x in wasteful_kernels(each) if x.code in ("precision", "layout")]
        for each in (sliced, run)
    )
    assert one == other
