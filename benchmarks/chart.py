"""Plots the JSON that `benchmarks.suite` writes: one bar for each case, on a logarithmic scale."""

import json
from pathlib import Path

import typer
from matplotlib.figure import Figure


def main(results: Path, image_file: Path) -> None:
    run = json.loads(results.read_bytes())
    cases = run["cases"]
    column = "tuned" if "tuned" in cases[0] else "default"
    figure = Figure(figsize=(8, 1 + len(cases) / 6), layout="constrained")
    axes = figure.subplots()
    for category in dict.fromkeys(case["class"] for case in cases):
        rows = [case for case in cases if case["class"] == category]
        label = f"{category} ({run['means'][category][column]:.2f})"
        gains = [row["peer"] / row[column] - 1 for row in rows]
        axes.barh([row["case"] for row in rows], gains, left=1, label=label)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(ylim=(len(cases), -1), xlabel="PyTorch's time ÷ tilewright's")
    axes.set_title(f"{run['device']}, {run['dtype']}, {column}")
    axes.tick_params(axis="y", labelsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend(title="geometric mean")
    figure.savefig(image_file, dpi=90)


if __name__ == "__main__":
    typer.run(main)
