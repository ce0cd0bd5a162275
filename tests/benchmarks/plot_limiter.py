"""Draw the limiter following a hidden limit: `python -m tests.benchmarks.plot_limiter`."""

from pathlib import Path

import matplotlib.pyplot as plt

from tests.limits.simulation import Course, Site

PICTURE = Path(__file__).parents[2] / "docs/images/limiter.svg"
CAPS = {0: 40, 20: 15, 40: 30}  # from this second on, the site takes this many open requests


def main() -> None:
    changes = tuple((second, {"cap": cap}) for second, cap in CAPS.items())
    result = Course(Site(latency=0.1), pages=18_000, changes=changes).run(seed=0)

    plt.rcParams["svg.hashsalt"] = "limiter"  # the same picture gives the same file
    figure, axes = plt.subplots(figsize=(8, 3.4), layout="constrained")
    edges = [*CAPS, result.seconds]
    axes.stairs([*CAPS.values()], edges, baseline=None, color="grey", ls="--", label="hidden limit")
    axes.plot(*zip(*result.trace[::5], strict=True), label="the crawler's limit")
    axes.plot(result.refusals, [1.5] * len(result.refusals), "|", color="tab:red", label="429")
    axes.set(xlabel="seconds", ylabel="open requests", xlim=(0, result.seconds), ylim=(0, 50))
    axes.set_title(
        f"concurrency = 500: {result.pages:,} pages, {len(result.refusals)} refusals,"
        f" {result.share:.0%} of the best possible speed"
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper right", ncols=3, frameon=False)
    figure.savefig(PICTURE, metadata={"Date": None})


if __name__ == "__main__":
    main()
