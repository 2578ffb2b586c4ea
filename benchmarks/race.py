"""Kokanee against CTranslate2 int8, text to text, each in turn in a process of its own.

    python benchmarks/race.py [--tune] [--chart FILE.svg] [WORKLOAD ...]

CTranslate2 runs with each setting listed for the workload, and its best counts. --tune tries a wider grid.
"""

import argparse
import json
import statistics
import sys
from functools import partial

import peer
from common import THREADS, bleu, describe_machine, in_child, table, timed
from shapes import SHAPES, folder_of
from workloads import WORKLOADS, batches

GRID = (*batches(8, 16, 32, 64, 128), (1, THREADS, 16), (1, THREADS, 64))
CHARTED = {
    "single": "One sentence at a time",
    "defaults": "Beam 4, Kokanee's defaults",
    "beam": "Beam 4 at full width",
    "greedy": "Greedy",
    "scoring": "Scoring",
    "avx2": "Beam 4, both held to AVX2",
}


def kokanee_runner(work):
    import kokanee

    model = kokanee.load(folder_of(work.model), threads=THREADS)
    options = {"target": work.target} | ({"split": False} if work.task == "translate" else {}) | work.ours
    scoring = work.task == "score"

    def run(texts, references):
        results = getattr(model, work.task)(texts, *[references] * scoring, **options)
        assert not (errors := [result.error for result in results if result.error]), errors[0]
        return [result.score if scoring else result.text for result in results]

    return run


def child(name, role, *settings):
    work = WORKLOADS[name]
    if role == "prepare":
        peer.converted(work.model)
        kokanee_runner(work)
        return {}
    run = peer.runner(work, *map(int, settings)) if settings else kokanee_runner(work)
    sources, references = work.texts()
    run(["Warm up."], ["Aufwärmen."])
    if work.one_at_a_time:
        seconds, outputs = timed(lambda: [run([text], None)[0] for text in sources])
    else:
        seconds, outputs = timed(run, sources, references)
    return {"speed": len(sources) / seconds, "outputs": outputs}


def race(names, tune):
    """Each workload's name, our run and the peer's best. Workloads that ask the same of the peer share its run."""
    peers = {}
    for name in names:
        work = WORKLOADS[name]
        run = partial(in_child, __file__, "--child", name, environment=work.environment)
        run("prepare")
        key = repr((work.data, work.count, work.model, work.theirs, work.one_at_a_time, work.environment))
        if key not in peers:
            grid = {*GRID, *work.settings} if tune and not work.one_at_a_time else work.settings
            peers[key] = max((run("peer", *each) | {"settings": each} for each in grid), key=lambda r: r["speed"])
        yield name, run("ours"), peers[key]


def row(name, ours, theirs):
    work, runs = WORKLOADS[name], (ours, theirs)
    references = work.texts()[1]
    quality = statistics.mean if work.task == "score" else partial(bleu, references=references)
    return [
        name,
        len(references),
        *(f"{run['speed']:.3g}" for run in runs),
        f"{ours['speed'] / theirs['speed']:.2f}x",
        "" if name in SHAPES else " / ".join(f"{quality(run['outputs']):.2f}" for run in runs),
        " / ".join(f"{run['megabytes']:.0f}" for run in runs),
        ", ".join(map(str, theirs["settings"])),
    ]


def draw(ratios, path):
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(7, 2.6), layout="constrained")
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color="#c8452d"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#333333", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Times the speed of CTranslate2 int8 (T5-small, two cores)")
    figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", help=", ".join(WORKLOADS))
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--chart")
    given, results = parser.parse_args(), {}
    for name, ours, theirs in race(given.workloads or WORKLOADS, given.tune):
        results[name] = ours, theirs
        print(f"{name}: {ours['speed'] / theirs['speed']:.2f}x", file=sys.stderr, flush=True)
    describe_machine()  # only now: a child's peak memory starts from its parent's
    heading = ["Workload", "Inputs", "Kokanee /s", "CTranslate2 /s", "Ratio", "BLEU", "Peak MB", "Its settings"]
    table(heading, [row(name, *runs) for name, runs in results.items()])
    if given.chart:
        ratios = {name: ours["speed"] / theirs["speed"] for name, (ours, theirs) in results.items()}
        draw({label: ratios[name] for name, label in CHARTED.items() if name in ratios}, given.chart)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(child(*sys.argv[2:])))
    else:
        main()
