"""Traces that fill the report's sections, and ways to read its page in a browser."""

from support.traces import TraceBuilder, complete, write_trace
from tickline._model.kinds import Kind

MS = 1_000_000
NAMES = "[data-section=table] tbody tr:visible td.name"
LANES = ".lanes canvas:visible"
FLAME = "[data-section=flames] canvas:visible"
# This reads a copy, since Chromium warns on the console when a canvas is read more than once.
PIXELS = """(canvas => {
    const { width, height } = canvas, pen = new OffscreenCanvas(width, height).getContext("2d");
    pen.drawImage(canvas, 0, 0);
    return pen.getImageData(0, 0, width, height);
})"""
PAINTED = f"canvas => {PIXELS}(canvas).data.some(Boolean)"
# The left edge and the top of each run of pixel columns that have a colour of the theme.
MARKS = """(canvas, name = "match") => {
    const { width, height, data } = PIXELS(canvas), view = new DataView(data.buffer);
    const colour = getComputedStyle(canvas).getPropertyValue(`--${name}`).trim();
    const opaque = parseInt(`${colour.slice(1)}ff`, 16);
    const marks = [];
    for (let x = 0, before = -1; x < width; x++) {
        let y = 0;
        while (y < height && view.getUint32(4 * (y * width + x)) !== opaque) y++;
        if (y < height && y !== before) marks.push([x, y]);
        before = y;
    }
    return marks;
}""".replace("PIXELS", PIXELS)
# Records where each text is next written on a canvas, in `written`.
SPY = """() => {
    const write = CanvasRenderingContext2D.prototype.fillText;
    window.written = {};
    CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
        written[text] = y;
        write.call(this, text, x, y, ...rest);
    };
}"""
_A100 = {"id": 0, "name": "NVIDIA A100-SXM4-80GB", "numSms": 108, "totalGlobalMem": 84_990_623_744}


def marks(tab, canvas=LANES, colour="match"):
    tab.evaluate("new Promise(requestAnimationFrame)")
    return tab.locator(canvas).evaluate(MARKS, colour)


def expect_window(tab, text):
    tab.wait_for_selector(f'.ruler[aria-label="{text}"]')


def rows_in(tab, section):
    """The cells of each row of a section's tables."""
    rows = tab.locator(f"[data-section={section}]:visible tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(x => x.textContent))")


def three_spans():
    builder = TraceBuilder().span("main", 0, 4 * MS).span("load", MS, 3 * MS // 2)
    return builder.span("train", 2 * MS, 4 * MS).build()


def training(name="net"):
    """A warm-up step of 50 ms and then eight of 10 ms, but step 5 saves for 40 ms more.

    In each, a module multiplies on a GPU for 4 ms while the host waits, and an all-reduce follows.
    `name` is in the name of the module, the function that saves, the kernel and the collective.
    """
    builder, start = TraceBuilder(), 0
    product = {"Input Dims": [[4096, 4096]] * 2, "Input type": ["c10::BFloat16"] * 2}
    sizes = {"dtype": "Float", "In msg nelems": 1 << 18, "Out msg nelems": 1 << 18}
    reduction = {"Collective name": name, "Group size": 2, **sizes}
    for step in range(9):
        end = start + (50 if step in (0, 5) else 10) * MS
        builder.span(f"ProfilerStep#{step}", start, end, Kind.SCOPE)
        builder.span(f"nn.Module: {name}_0", start, start + MS, Kind.CALL)
        builder.span("aten::mm", start + 10, start + 900, Kind.OPERATOR, args=product)
        builder.launch(start + 20, start + 30, 2 * step)
        builder.kernel(start + MS, start + 5 * MS, f"{name} gemm", correlation=2 * step)
        builder.launch(start + MS, start + MS + 10, 2 * step + 1)
        reduced = start + 5 * MS, start + 6 * MS
        builder.kernel(*reduced, "ncclKernel_Sum", correlation=2 * step + 1, args=reduction)
        builder.launch(start + MS + 20, start + 6 * MS, 100 + step, "cudaDeviceSynchronize")
        if step == 5:
            builder.span(f"save {name}", start + 7 * MS, start + 47 * MS)
            for time, size in ((8, 3 << 20), (9, -3 << 20)):
                block = {"bytes": size, "address": 1, "total_allocated": (1 << 20) + max(size, 0)}
                builder.mark("[memory]", start + time * MS, Kind.ALLOCATION, device=0, **block)
        start = end
    return builder.build(metadata={"deviceProperties": [_A100]})


def write_job(folder, augment_ms, offsets_ms=(0, 0)):
    """Ranks with four steps of 100 ms, which augment for so long, 40 calls deep, and then reduce.

    Odd ranks have their helper thread first in the file, and with the lower id.
    """
    folder.mkdir()
    for rank, (busy, offset) in enumerate(zip(augment_ms, offsets_ms, strict=True)):
        pid = 100 + rank
        helper = [complete("gloo:barrier", 0, 1, "user_annotation", pid, 7 if rank % 2 else 700)]
        events = []
        for step in range(4):
            start = 1000 * (offset + 100 * step)
            own = {"cat": "user_annotation", "pid": pid, "tid": pid}
            events.append(complete(f"ProfilerStep#{step}", start, 100_000, **own))
            events += [complete(f"f{n}", start, 1000 * busy + 40 - n, **own) for n in range(40)]
            events.append(complete("augment", start, 1000 * busy, **own))
            waited = start + 1000 * (busy + 1), 1000 * (99 - busy)
            events.append(complete("gloo:all_reduce", *waited, **own))
        events = helper + events if rank % 2 else events + helper
        stated = {"distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 10**18}
        write_trace(folder / f"{rank}.json", events, **stated)
    return folder
