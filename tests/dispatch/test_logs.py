import tracemalloc

import pytest

from tests.dispatch.sample_commands import CONV_PROBLEM, MIOPEN_COMMAND, MIOPEN_FLAGS, PUBLISHED_LOG
from tilewright.problems import logs
from tilewright.problems.commands import parse
from tilewright.problems.logs import parse_log, read_log

(JOB,) = parse(CONV_PROBLEM)
HEAD, TAIL = "MIOpenDriver convfp16 -n 2 -c 8", "-H 9 -W 7 -k 4 -y 3 -x 2 -F 1"


@pytest.fixture
def read_bytes(tmp_path):
    def read(content):
        (path := tmp_path / "commands.log").write_bytes(content)
        return read_log(path)

    return read


def test_every_published_command_parses():
    log, lines = read_log(PUBLISHED_LOG), PUBLISHED_LOG.read_text().splitlines()
    assert not log.errors
    expected = {number for number, line in enumerate(lines, 1) if not line.startswith("#")}
    assert set().union(*log.jobs.values()) == expected


@pytest.mark.parametrize(
    "text",
    [
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/{MIOPEN_COMMAND} -t 1 -M 0",
        f"[rank 3] 12:00:01 \x1b[32m/opt/rocm/bin/{MIOPEN_COMMAND}\x1b[0m  ",
        f"\x1b]0;title\x07\x1b[?25l\x1b[38:5:1m{CONV_PROBLEM}\x1b(B\x1b[m",
        f'{{"message": "\\u001b[1m{HEAD}\\u001b[0m\\n  {TAIL}\\n"}}',
        f'"C:\\Program Files\\AMD\\MIOpenDriver.exe" convfp16 {MIOPEN_FLAGS}',
        f"'{MIOPEN_COMMAND}'",
        f"“{MIOPEN_COMMAND}”",
        f"`{MIOPEN_COMMAND} -m 'conv'`",
        f'{{"command": "{MIOPEN_COMMAND}"}},',
        f"{MIOPEN_COMMAND} 2>&1 | tee out.log",
        f"{MIOPEN_COMMAND} > out.log",
        f"{HEAD} > out.log {TAIL}",
        f"{MIOPEN_COMMAND}; echo done",
        f"{MIOPEN_COMMAND}  # slow",
        f"{MIOPEN_COMMAND}\ngcc -c main.c",
        f"{MIOPEN_COMMAND} -t 1\n42",
        f"{MIOPEN_COMMAND} | head \\\n -n 5",
        f"{MIOPEN_COMMAND} \\\n > out.log",
        MIOPEN_COMMAND.replace(" ", "\t"),
        MIOPEN_COMMAND.replace("-", "\u2013"),
        f"{HEAD} \\\r\n    {TAIL}",
        f"{HEAD}\\\n {TAIL}",
        f"{HEAD} `\r\n    {TAIL}",
        f"PS> {HEAD}`\r\n>> {TAIL}",
        f"{HEAD} ^\r\n    {TAIL}",
        f"\x1b[33m{HEAD} \\\x1b[0m\n\x1b[33m{TAIL}\x1b[0m",
        f"{HEAD} \\\n\n# -g 2 \\\n{TAIL}",
        f"{HEAD}  # sizes\n{TAIL}",
        f"{HEAD}\n{TAIL}",
        MIOPEN_COMMAND.replace("-k 4", "-k\n4"),
        MIOPEN_COMMAND.replace(" -", " \\\n -"),
        CONV_PROBLEM,
        CONV_PROBLEM.replace(" ", " \\\n"),
        CONV_PROBLEM.replace(" dtype", "\ndtype"),
    ],
)
def test_command_is_found_in_surrounding_text(text, read_bytes):
    noise = f"convolution took 3 ms\r\n# {MIOPEN_COMMAND} -n 5\r\nMIOpenDriver finished\r\n\r\n"
    content = (
        f"\ufeff{text}\r\n{noise}conv layers\r\n".encode() + b"C:\\caf\xe9\\\r\n" + text.encode()
    )
    log = read_bytes(content)
    assert log.errors == []
    assert log.jobs == {JOB: [1, 8 + text.count("\n")]}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_encodings_and_newlines_across_chunks(encoding, newline, read_bytes, monkeypatch):
    monkeypatch.setattr(logs, "_CHUNK_BYTES", 3)
    text = f"\ufeff{CONV_PROBLEM}\nmesuré\n{HEAD} `\n{TAIL}\n".replace("\n", newline)
    assert read_bytes(text.encode(encoding)) == logs.Log({JOB: [1, 3]})


def test_powershell_output_appended_to_utf8_is_read(read_bytes):
    line = f"{MIOPEN_COMMAND}\r\n"
    assert read_bytes(line.encode() + line.encode("utf-16-le") * 2) == logs.Log({JOB: [1, 2, 3]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{HEAD} \\", "ends in a line continuation"),
        (f"{HEAD} `\n", "ends in a line continuation"),
        (f"{HEAD} \\ # sizes", "ends in a line continuation"),
        ("hipblaslt-bench \\", "ends in a line continuation"),
        ("ckProfiler gemm 0 0 1 1 0 1 8 8 8 -1 -1 -1 \\", "ends in a line continuation"),
        (f"{HEAD} \\\nloss 0.3\n{TAIL}", "found 'loss'"),
        (f"{HEAD}\n4 {TAIL}", "appears to continue on line 2"),
        (f"{MIOPEN_COMMAND} -u 1\n2", "appears to continue on line 2"),
        (f"[0] {HEAD}\n[0] {TAIL}", "appears to continue on line 2"),
        (f"12:00:01 {HEAD}\n12:00:01 {TAIL}", "appears to continue on line 2"),
        (f"{HEAD}\nloss 0.3\n{TAIL}", "appears to continue on line 3"),
        ("gemm m=1 n=2 k=3\n2 fp16", "appears to continue on line 2"),
        ("grouped_conv_bwd_data 0 1 1 1 0 1 1 1 3 4 5 3 9 1 1 0 0\n4", "appears to continue"),
    ],
)
@pytest.mark.parametrize("next_lines", [[], [MIOPEN_COMMAND]])
def test_incomplete_command_is_not_completed_from_defaults(text, message, next_lines):
    log = parse_log([*text.split("\n"), *next_lines])
    ((line_number, error),) = log.errors
    assert line_number == 1
    assert message in error
    assert list(log.jobs) == [JOB] * len(next_lines)


@pytest.mark.parametrize(
    "command",
    [
        "MIOpenDriver convfp16 -n 12 -c 16 -H 19 -W 17 --in_layout NHWC -m conv -g 2 -F 1 -t 1",
        "hipblaslt-bench --api_method cpp -m 15 -n 14 --algo_method index --transA T -r bf16_r",
        "ckProfiler gemm_universal 1 0 1 1 0 1 64 48 32 -1 -1 -1 12 1 20 0",
    ],
    ids=lambda command: command.split()[0],
)
@pytest.mark.parametrize("line_break", ["\n", " \\\n"])
def test_line_break_at_any_column_never_gives_another_problem(command, line_break):
    for column in range(1, len(command)):
        if line_break == "\n" or command[column] == " ":
            log = parse_log(f"{command[:column]}{line_break}{command[column:]}".split("\n"))
            assert list(log.jobs) in ([], parse(command)), command[:column]


def test_errors_have_line_numbers_and_other_operations_are_counted():
    pool, axpy = "MIOpenDriver pool -M 0", "./rocblas-bench -f axpy -r f32_r -n 8"
    repeated = f"{MIOPEN_COMMAND} && {MIOPEN_COMMAND}"
    log = parse_log([pool, f"{MIOPEN_COMMAND} -Q 1", repeated, pool, axpy, "rocblas-bench --help"])
    assert log.errors == [(2, "unknown flag -Q")]
    assert log.jobs == {JOB: [3, 3]}
    assert log.skipped == {"MIOpenDriver pool": 2, "rocblas-bench axpy": 1}


def test_oversized_line_is_refused_in_bounded_memory(tmp_path):
    (path := tmp_path / "log").write_text(f"{HEAD} {'-n 1 ' * 10**7}\n{MIOPEN_COMMAND}")
    tracemalloc.start()
    log = read_log(path)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert log.errors == [(1, "the line exceeds the limit of 1,000,000 characters")]
    assert log.jobs == {JOB: [2]}
    assert peak_bytes < 20 * 2**20


def test_endless_continuation_is_refused():
    ((_, error),) = parse_log([f"{HEAD} \\", *["-n 1 \\"] * 20_000]).errors
    assert "the limit is 10,000" in error


@pytest.mark.parametrize(
    ("template", "line_count"),
    [(f"{HEAD} -Q {{}}", 1_002), ("gemm m=0 n=1 k=1", 20_002), (f"{HEAD} {'9' * 90_000}", 40)],
    ids=["distinct", "repeated", "long"],
)
def test_reading_stops_after_too_many_errors(template, line_count):
    lines = map(template.format, range(line_count))
    with pytest.raises(ValueError, match=r"too many invalid commands .*; line 1: "):
        parse_log(lines)


def test_empty_or_oversized_log_is_refused(tmp_path):
    (path := tmp_path / "log").write_text("no commands", encoding="utf-16")
    with pytest.raises(ValueError, match="read as utf-16le, has no convolution or GEMM command"):
        read_log(path)
    with path.open("wb") as sparse_file:
        sparse_file.truncate(logs.MAX_LOG_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 1,073,741,824 bytes"):
        read_log(path)
