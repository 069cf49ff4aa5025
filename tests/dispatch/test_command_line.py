import csv
import os
import signal
import subprocess
import sys

import attrs
import pytest

import tilewright as tw
from algorithms import from_string
from tests.dispatch.sample_commands import CONV_PROBLEM, MIOPEN_COMMAND, PUBLISHED_LOG
from tilewright.cli.results import escape_formula

GEMM = "gemm 20x12x9"
REFERENCE = "GPU_Reference_Gemm_fp32_RowMajor_RowMajor_RowMajor"


def test_devices_marks_the_default(cli):
    records = cli("devices", "--json").document["devices"]
    assert [record["name"] for record in records] == [device.name for device in tw.devices()]
    assert sum(record["default"] for record in records) == cli("devices").stdout.count("*") == 1


def test_check_fails_when_a_kernel_is_wrong(cli, faulty_family):
    faulty_family.offers = ["wrong"]
    checks = cli("check", "--family", "faulty", "--json", status=1).document["checks"]
    assert [record["status"] for record in checks] == ["FAILED"] * 4
    assert "values are wrong" in checks[0]["detail"]
    assert " ok " in cli("check", "--family", "GemmXdlSplitK").stdout


@pytest.mark.exhaustive
def test_check_passes_on_this_device(cli):
    checks = cli("check", "--json").document["checks"]
    passed = {record["family"] for record in checks if record["status"] == "ok"}
    assert passed >= {"Reference", "Portable", "Direct", "FwdXdlV3", "GemmXdlSplitK"}


def test_instances_filters_and_prints_strings_that_parse(cli):
    filters = "--family", "portable", "--dtype", "bf16", "--layout", "cr", "--match", "<128, "
    kernels = list(map(from_string, cli("instances", *filters).stdout.splitlines()))
    traits = {
        (k.traits.m_per_block, k.traits.a_layout.name, k.traits.b_data_type.name) for k in kernels
    }
    assert traits == {(128, "ColumnMajor", "bf16")}
    records = cli("instances", "--problem", "gemm 127x512x437 fp16", "--json").document["instances"]
    assert all(from_string(k["kernel"]).supports(tw.Problem(127, 512, 437)) for k in records)
    assert "no shipped kernel" in cli("instances", "--match", "nothing", status=1).stderr


def test_describe_diff_and_source(cli):
    first, second = cli("instances", "--family", "FwdXdlV3").stdout.split()[:2]
    assert cli("describe", first).stdout.startswith("2D Forward Convolution Kernel\n")
    short = from_string(first).instance_string("short")
    assert cli("describe", short + "+4", "--json").document["instance_string"] == first
    assert cli("diff", first, first).stdout == "no differences\n"
    changes = cli("diff", REFERENCE, REFERENCE.replace("fp32", "fp16"), "--json").document
    assert changes["changes"]["a_data_type"] == ["fp32", "fp16"]
    assert "void contract(" in cli("source", second).stdout
    wgmma = cli("instances", "--family", "wgmma").stdout.split()[0]
    assert "wgmma.mma_async" in cli("source", wgmma, "--json").document["source"]
    assert "cannot run" in cli("source", wgmma, "--target", "neon", status=1).stderr


def test_explain_accepts_an_unquoted_command(cli):
    (explanation,) = cli("explain", *MIOPEN_COMMAND.split(), "--json").document["explanations"]
    assert explanation["problem"] == CONV_PROBLEM
    assert explanation["winner"]["identifier"] == tw.explain(CONV_PROBLEM).winner.identifier


def test_profile_names_the_best_and_writes_csv_and_a_roofline(cli, tmp_path):
    pytest.importorskip("matplotlib")
    table, plot = tmp_path / "out.csv", tmp_path / "out.svg"
    text = cli("profile", GEMM, "--top", 2, "--csv", table, "--plot", plot).stdout
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [row["best"] for row in rows] == ["1", "0"]
    assert float(rows[0]["ms"]) <= float(rows[1]["ms"])
    assert text.endswith(f"Best: {rows[0]['kernel']}\n")
    assert "fp32: large GEMM" in plot.read_text()


def test_invalid_line_is_reported_and_each_problem_runs_once(cli, tmp_path):
    lines = (
        GEMM,
        f"{MIOPEN_COMMAND} -Q 1",
        "other output",
        "gemm 9999999x9999999x9",
        MIOPEN_COMMAND,
        GEMM,
    )
    (log := tmp_path / "log").write_text("\n".join(lines))
    result = cli("profile", "--file", log, "--top", 1, "--batch", 1, "--json", status=1)
    assert "line 2: unknown flag -Q" in result.stderr
    assert "line 4: the problem is too large" in result.stderr
    assert result.document["bad_lines"] == [{"line": 2, "error": "unknown flag -Q"}]
    results = result.document["results"]
    summary = [(record["line"], record["count"], len(record["trials"])) for record in results]
    assert summary == [(1, 2, 1), (4, 1, 0), (5, 1, 1)]
    assert results[2]["problem"] == CONV_PROBLEM.replace("n=2", "n=1")
    assert cli("profile", "--file", log, "--top", 1, "--batch", 1, status=1).stdout.count("\n") == 4


def test_repeated_error_is_printed_once(cli, tmp_path):
    (log := tmp_path / "log").write_text(f"{MIOPEN_COMMAND} -Q 1\n" * 3)
    result = cli("profile", "--file", log, "--json", status=1)
    assert result.stderr == "line 1 (and 2 more): unknown flag -Q\n"
    assert [error["line"] for error in result.document["bad_lines"]] == [1, 2, 3]


def test_incorrect_and_unsupported_kernels_are_failures(cli, faulty_family):
    faulty_family.offers = ["wrong"]
    result = cli("profile", GEMM, "--kernel", "Faulty<wrong>", "--kernel", REFERENCE, status=1)
    assert "Faulty<wrong> is wrong" in result.stderr
    assert "FAILED" in result.stdout
    assert "no kernel ran" in cli("profile", GEMM, "fp16", "--kernel", REFERENCE, status=1).stderr


def test_ck_profiler_command_sweeps_split_k(cli):
    command = "ckProfiler gemm_splitk 0 0 1 2 0 1 20 12 9 -1 -1 -1 -1"
    (result,) = cli("profile", *command.split(), "--kernel", REFERENCE, "--json").document[
        "results"
    ]
    assert len({trial["kernel"] for trial in result["trials"]}) == 10


def test_tune_resumes_and_store_round_trips_through_export(cli, store, tmp_path):
    tune = "tune", GEMM, "--seconds", 1e-6
    (result,) = cli(*tune, "--json").document["results"]
    assert "tuned already" in cli(*tune).stderr
    assert result["best"]["kernel"] in cli("store", "list").stdout
    assert cli("store", "export", tmp_path / "x.json").stdout == "exported 1 tuning result\n"
    assert cli("store", "clear", "--json").document == {"removed": 1}
    assert cli("store", "import", tmp_path / "x.json", "--json").document["imported"] == 1
    assert "tuned: measured" in cli("explain", GEMM).stdout

    name = "[bold]x[/red]\x1b[2J"
    store.add([attrs.evolve(store.entries()[0], device=name)])
    assert "[bold]x[/red]\\x1b[2J" in cli("store", "list").stdout
    assert name in [entry["device"] for entry in cli("store", "list", "--json").document["entries"]]


def test_tune_fails_if_its_result_cannot_be_saved(cli, store):
    store.path.parent.write_text("")
    assert "not saved" in cli("tune", GEMM, "--seconds", 1e-6, status=1).stderr


def test_csv_escapes_formulas(cli, faulty_family, tmp_path, monkeypatch):
    def raise_error(*_):
        raise ValueError(name)

    name = '=SUM(1,"2")\nnext'
    monkeypatch.setattr("tilewright.profiling.profiler.profile", raise_error)
    cli("profile", GEMM, "--csv", tmp_path / "out.csv", status=1)
    with (tmp_path / "out.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["failure"] == f"'{name}"
    assert escape_formula(-1.5) == -1.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["profile"], "give a PROBLEM"),
        (["profile", GEMM, "--jsno"], "no setting '--jsno'"),
        (["profile", GEMM, "--file", PUBLISHED_LOG], "not both"),
        (["profile", "--file", PUBLISHED_LOG, "--csv", PUBLISHED_LOG], "must name different files"),
        (["profile", GEMM, "--csv", "no/such/out.csv"], "the directory no/such does not exist"),
        (["profile", GEMM, "--plot", "out.txt"], "--plot must end in"),
        (["profile", GEMM, "--batch", "2"], "--batch is for convolutions"),
        (["profile", GEMM, "--device", "[/abacus]"], "no device matches '[/abacus]'"),
        (["tune", GEMM, "--seconds", "0"], "seconds must be above 0"),
        (["describe", "Vectr_1"], "such as Vector"),
        (["describe", "Vector<1, 2>"], "Vector's short string has"),
        (["describe", "Nobody<1, 2>"], "neither a registered family nor one of CK's kernels"),
        (["source", "DeviceGemmXdl<64, 16, 16, 4, 8, 16, 16, 1, 1>"], "too few parameters"),
        (["instances", "--family", "nobody"], "--family must be one of"),
        (["store", "import", PUBLISHED_LOG], "is not JSON"),
    ],
)
def test_an_error_is_a_message_on_stderr_and_a_status(cli, arguments, message):
    result = cli(*arguments, "--json", status=1)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.slow
def test_sigint_stops_a_sweep_and_keeps_completed_results(tmp_path):
    (log := tmp_path / "log").write_text("\n".join(f"gemm {m}x12x9" for m in range(20, 900)))
    command = [sys.executable, "-m", "tilewright", "tune", "--file", log, "--seconds", "0.01"]
    with subprocess.Popen(
        command,
        env=os.environ | {"TILEWRIGHT_CACHE_DIR": str(tmp_path / "cache")},
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("[1/880]")
        process.send_signal(signal.SIGINT)
        remaining_output = process.stderr.read()
    assert process.returncode == 130
    assert remaining_output.endswith("interrupted\n")
    assert "Traceback" not in remaining_output
    assert tw.explain(GEMM).reason.startswith("tuned")


@pytest.mark.exhaustive
def test_every_published_command_runs_correctly_at_batch_1(cli, tmp_path):
    lines = (f"{line.removesuffix(' -t')} -i 1" for line in PUBLISHED_LOG.read_text().splitlines())
    (log := tmp_path / "log").write_text("\n".join(lines))
    results = cli("profile", "--file", log, "--batch", 1, "--top", 1, "--json").document["results"]
    assert len(results) > 70
    assert all(result["best"] for result in results)
