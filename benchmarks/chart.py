"""Draws the README's chart from the first table of figures in docs/benchmarks.md."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"


def main():
    section = (DOCS / "benchmarks.md").read_text().split("## Best pairs\n")[1]
    table = next(block for block in section.split("\n\n") if block.startswith("|"))
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]][::-1]
    ratios = [row[4] for row in rows]
    axes = Figure((9, 0.33 * len(rows) + 1), layout="constrained").subplots()
    lengths = [float(ratio.strip("×").replace(",", "")) for ratio in ratios]
    bars = axes.barh([row[0].replace("`", "") for row in rows], lengths, color="#2b6cb0")
    axes.bar_label(bars, ratios, padding=3)
    axes.set(xscale="log", xlim=(1, 1000), xlabel="Times faster than exact brute force")
    axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
