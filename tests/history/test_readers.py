import gzip

import pytest

from bayplan import InputError, Trace
from bayplan.history import lines
from bayplan.history.jobs import PastJob
from bayplan.history.traces import read_trace

NEW_YEAR = 1_767_225_600_000
HOUR = 3_600_000


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "trace").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_trace(Trace(path, **options))

    return read


def swf(number, submit=0, wait=5, run=60, given=4, asked=2, limit=90, status=1):
    return f" {number} {submit} {wait} {run} {given} -1 -1 {asked} {limit} -1 {status} 7 1 -1 3 -1 -1 -1\n"


def test_swf(read):
    rows = [swf(1, submit=9), swf(2, wait=-1, asked=-1, limit=-1), swf(3, run=-1), "4 0 0\n", swf(5, status=2)]
    history = read("; MaxNodes: 4\n; MaxProcs: 16\n" + "".join(rows))
    both = {"run_time": 60_000, "user": "7", "queue": "3"}
    assert history.jobs == [
        PastJob(name="2", submitted=0, millicores=4000, **both),
        PastJob(name="1", submitted=9000, millicores=2000, limit=90_000, wait=5000, **both),
    ]
    assert history.processors == 16
    assert [note.partition(": ")[2] for note in history.notes] == [
        "left out 1 row where the run time is not known: line 5",
        "left out 1 row where there are fewer than 18 fields: line 6",
        "left out 1 row where the row is one part of a checkpointed job: line 7",
    ]


SACCT = """JobID|JobName|User|Partition|Priority|Submit|Eligible|Start|End|Elapsed|Timelimit|ReqTRES|AllocTRES
1|a|b|ann|gpu|9|T00|T00|T01|T02|01:00:00|1-00:00:00|cpu=1,node=1|cpu=8,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=9G,mem=1.50G,node=2
1.batch|batch||||T01|T01|T01|T02|01:00:00|||cpu=8,node=1
2_7|"x|bob|gpu|9|T00|T02|T03|Unknown|10:00|UNLIMITED|cpu=2,gres/gpu:v100=1,gres/gpu:t4=2,mem=512M,node=1|
2_7.0|step||||T03|T03|T03|Unknown|10:00|||cpu=2
2_[8-20%2]|x|bob|gpu|9|T00|Unknown|Unknown|Unknown|00:00:00|Partition_Limit|cpu=2,node=1|
3|x|bob|cpu|9|T00|T00|None|T01|00:00:00|10:00|cpu=2,node=1|
4+1|x|eve|cpu|9|T04|T04|T04|T04|00:00:00|Partition_Limit||cpu=2K,node=64
"""


@pytest.mark.parametrize("ending", ["\n", "|\n"], ids=["--parsable2", "--parsable"])
def test_sacct(read, ending):
    text = SACCT.replace("\n", ending)
    for hour in range(5):
        text = text.replace(f"|T0{hour}", f"|2026-01-01T0{hour}:00:00")
    history = read(text)
    assert [(job.name, job.user, job.queue, job.priority) for job in history.jobs] == [
        ("1", "ann", "gpu", 0),
        ("2_7", "bob", "gpu", 0),
        ("4+1", "eve", "cpu", 0),
    ]
    assert [(job.submitted - NEW_YEAR, job.wait, job.run_time, job.limit) for job in history.jobs] == [
        (0, HOUR, HOUR, 24 * HOUR),
        (2 * HOUR, HOUR, 600_000, None),
        (4 * HOUR, 0, 0, None),
    ]
    assert [(job.gpus, job.millicores, job.memory, job.nodes) for job in history.jobs] == [
        (4, 8000, 3 * 2**29, 2),
        (3, 2000, 2**29, 1),
        (0, 2_048_000, 0, 64),
    ]
    assert "2 rows where the job never started, so its run time is not known: lines 6 and 7" in history.notes[0]


def test_a_bar_in_a_name_or_a_command_shifts_no_column(read):
    header = "JobID|JobName|User|Submit|Elapsed|AllocTRES|SubmitLine\n"
    rows = ("1|a|b|ann|1767225600|00:05|cpu=2|run\n", "2|a|bob|1767225600|00:05|cpu=3|run | tee | wc\n")
    assert [(job.user, job.millicores) for job in read(header + "".join(rows)).jobs] == [("ann", 2000), ("bob", 3000)]


def test_a_start_of_zero_is_a_job_that_never_started(read):
    history = read("submit,start,end,gpus\n1767225600,0,1767225700,1\n1767225600,1767225601,1767225700,1\n")
    assert [job.run_time for job in history.jobs] == [99_000]
    assert "never started" in history.notes[0]


def test_older_sacct_with_raw_times_and_gres_for_each_node(read):
    text = "JobIDRaw|Account|Partition|Submit|ElapsedRaw|TimelimitRaw|NCPUS|NNodes|ReqGRES\n"
    text += "5|lab|p|100|30|2|8|2|gpu:k80:4\n"
    expected = {"submitted": 100_000, "run_time": 30_000, "limit": 120_000, "gpus": 8, "millicores": 8000, "nodes": 2}
    assert read(text, columns={"queue": "account"}).jobs == [PastJob(name="5", queue="lab", **expected)]


CSV = "job_id,user,submit_time,run_time,gpus\nzoë,ann,2026-01-01T13:00:00Z,1200.5,2\n"
SAVED = {
    "plain": CSV,
    "gzipped": gzip.compress(CSV.encode()),
    "BOM and CRLF": "\ufeff" + CSV.replace("\n", "\r\n"),
    "UTF-16 with tabs": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons and a decimal comma": CSV.replace(",", ";").replace(".5", ",5"),
    "a title, comments and empty rows": "Jobs, January\n# from the log\n\n" + CSV + ",,,,\n\n# end\n",
    "other spellings of the titles": CSV.replace(
        "job_id,user,submit_time,run_time", "Job ID, USER ,Submitted,Duration (s)"
    ),
    "the header again": CSV + CSV.partition("\n")[0],
    "accents as macOS stores them": CSV.replace("ë", "e\u0308"),
    "thousands": CSV.replace("1200.5", '"1,200.50"'),
    "a clock": CSV.replace("1200.5", "0:20:00.5"),
    "a duration": CSV.replace("1200.5", "20m0.5s"),
    "a unit in the title": CSV.replace("run_time", "run_time_ms").replace("1200.5", "1200500"),
    **{
        date: CSV.replace("2026-01-01T13:00:00Z", f'"{date}"')
        for date in (
            "1767272400",
            "2026/1/1 13:00",
            "01.01.2026 13:00:00",
            "Jan 1, 2026 1:00 PM",
            "1-Jan-26 14:00 +01:00",
        )
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it(read, content):
    history = read(content)
    assert history.jobs == [PastJob(name="zoë", user="ann", submitted=NEW_YEAR + 13 * HOUR, run_time=1_200_500, gpus=2)]
    assert not history.notes


def test_flags_name_columns_and_units(read):
    columns = {"submitted": "came", "run_time": "took:m", "gpus": "cards", "limit": ""}
    (job,) = read("came,took,cards,limit,wait_s,mem_gb\n5000000,2,0.5,1,3,2\n", columns=columns, time_unit="us").jobs
    assert job == PastJob(name="1", submitted=5000, run_time=120_000, gpus=1, wait=3000, memory=2**31)


@pytest.mark.parametrize(("order", "days"), [("dmy", 31), ("mdy", 1)])
def test_the_order_of_day_and_month(read, order, days):
    (job,) = read("submit,runtime,gpus\n01/02/2026 0:00,1,1\n", date_order=order).jobs
    assert job.submitted == NEW_YEAR + days * 24 * HOUR


@pytest.mark.parametrize(("later", "days"), [("13/02/2026", [31, 43]), ("1/13/2026", [1, 12])])
def test_a_later_date_shows_the_order_of_day_and_month(read, later, days):
    jobs = read(f"submit,runtime,gpus\n01/02/2026,1,1\n{later},1,1\n").jobs
    assert [(job.submitted - NEW_YEAR) / 24 / HOUR for job in jobs] == days


def test_bad_rows_are_counted_and_named(read):
    history = read(
        "submit,start,end,gpus\n0,1,2,1\n" + "soon,1,2,1\n" * 7 + "0,5,2,1\n0,1,2,0\n0,1,2,1e99\n0,1,2,1,9\n"
    )
    assert [note.partition(": left out ")[2] for note in history.notes] == [
        "7 rows where submit is not a time: lines 3 ('soon'), 4, 5, 6, 7 and 2 more",
        "1 row where the job ends before it starts: line 10",
        "1 row where the job has no GPUs and no CPUs: line 11",
        "1 row where gpus is not a number: line 12 ('1e99')",
        "1 row where there are more cells than the header has: line 13",
    ]


HEADER = "submit,runtime,gpus\n"
REFUSED = {
    "empty": ("", "has no job that can be replayed"),
    "no usable row": (HEADER + "1,,1\n", "the run time is not known: line 2"),
    "prose": ("hello\n", "not SWF, nor CSV with a header"),
    "an unknown column": ("came,runtime,gpus\n", "--column submitted=COLUMN; its columns are came, runtime and gpus"),
    "microseconds": (HEADER + "0,1,1\n5835000000000,1,1\n", "--time-unit"),
    "day or month": (HEADER + "01/02/2026,1,1\n", ":2: dates such as '01/02/2026' need --date-order"),
    "decimals or thousands": ("submit;runtime;gpus\n0;1.234;1\n", ":2: '1.234' may have decimals or thousands"),
    "a spreadsheet's days": (HEADER + "46035.375,1,1\n", "--column submitted=submit:d or :s"),
    "an open quote": (HEADER + '0,1,1\n0,"1,1\n0,1,1\n', ":3: the file ends inside a quoted cell"),
    "a workbook": (b"PK\x03\x04....", "a workbook"),
    "half a download": (gzip.compress(CSV.encode())[:-12], "damaged or cut short"),
    "a huge line": (HEADER + "x" * (2**20 + 1), ":2: the line is longer than the limit of 1 MiB"),
    "a gzip bomb": (gzip.compress((HEADER + (" " * 100_000 + "\n") * 200).encode()), "limit of 200 times its size"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_file_that_is_refused(read, content, message):
    with pytest.raises(InputError) as caught:
        read(content)
    assert message in str(caught.value)


def test_the_limit_of_lines(read, monkeypatch):
    monkeypatch.setattr(lines, "MOST_LINES", 10)
    with pytest.raises(InputError, match=":11: there are more lines than the limit of 10"):
        read(HEADER + "\n" * 10)
