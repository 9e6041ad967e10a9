"""Talks to `stepscope mcp` with the official client, and follows the skill file."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from support.kineto import Trace, torch_job
from support.program import PROGRAM, ROOT, ask, column, run
from support.runs import StoredRun


def converse(talk, *arguments):
    """Runs `talk(session, call)`. A call gives a tool's JSON, or its message if it failed."""

    async def main():
        # By default the client drops most variables, such as the options of a sanitizer.
        server = StdioServerParameters(
            command=str(PROGRAM), args=["mcp", *map(str, arguments)], env=dict(os.environ)
        )
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()

            async def call(tool, **given):
                result = (await session.call_tool(tool, given)).model_dump(by_alias=True)
                (content,) = result["content"]
                return content["text"] if result["isError"] else json.loads(content["text"])

            await talk(session, call)

    # Playwright may have an event loop running on this thread.
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, main()).result()


def known(rows):
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    zipfile.ZipFile(ROOT / "examples" / "demo" / "captures.zip").extractall(folder)
    (folder / "demo").rename(folder / "before")
    (folder / "demo-fixed").rename(folder / "after")
    return folder


def test_the_tools_are_the_read_only_commands_and_answer_as_the_terminal_does(demo):
    async def talk(session, call):
        tools = {tool.name for tool in (await session.list_tools()).tools}
        assert tools >= {row["name"] for row in ask("describe").analyses} | {"runs_goodput"}
        assert not tools & {"capture", "upload", "export", "record", "serve", "track"}
        listed = (await call("captures"))["tables"]["captures"]
        assert sorted(column(listed, "name")) == ["after", "before"]
        report = await call("report", path="before")
        assert report["tables"]["findings"] == known(ask("report", demo / "before").findings)
        both = await call("what-if", path="before", fix=["straggler", "exposed-communication"])
        fixes = ("--fix", "straggler", "--fix", "exposed-communication")
        expected = ask("what-if", demo / "before", *fixes).prediction
        assert both["tables"]["prediction"] == known(expected)
        diff = await call("diff", before="before", after="after", table="summary")
        assert diff["tables"] == {
            "summary": known(ask("diff", demo / "before", demo / "after").summary)
        }

    converse(talk, demo)


def test_answers_are_bounded_and_their_pages_add_up(demo):
    async def talk(_session, call):
        rows = []
        while True:
            page = await call("ops", path="before", table="ops", offset=len(rows))
            rows += page["tables"]["ops"]
            if "more" not in page:
                break
            assert f"offset={len(rows)}" in page["more"][0]
        assert len(rows) > 20 and rows == known(ask("ops", demo / "before").ops)
        for tool, given in (("events", {}), ("sql", {"query": "SELECT * FROM events"})):
            page = await call(tool, path="before", limit=500, **given)
            assert len(json.dumps(page)) < 40_000 and "more rows" in page["more"][0]
        long = await call("sql", path="before", query="SELECT hex(zeroblob(100000)) AS x")
        assert "cut from 200000 bytes" in long["tables"]["result"][0]["x"]

    converse(talk, demo)


def test_it_reads_only_the_given_paths_and_outlives_mistakes(tmp_path):
    secret = torch_job().write(tmp_path / "private")
    torch_job().write(tmp_path / "served" / "job")
    (tmp_path / "served" / "link").symlink_to(secret.parent)
    StoredRun(tmp_path / "served" / "sweep").process()

    async def talk(session, call):
        for path in (str(secret), "../private", "link"):
            assert "outside the paths" in await call("report", path=path)
        assert "outside" in await call("source", path="job", source=str(secret.parent))
        assert "limit takes a whole number" in await call("ops", path="job", limit=0)
        assert "colour" in await call("ops", path="job", colour="red")
        assert "line 1, column 8" in await call("sql", path="job", query='SELECT "x" FROM events')
        with pytest.raises(Exception, match="no tool upload"):
            await session.call_tool("upload", {"path": "job"})
        assert column((await call("runs_list"))["tables"]["runs"], "run") == ["sweep"]

    converse(talk, tmp_path / "served")


def test_a_capture_is_read_again_once_it_has_changed(tmp_path):
    async def talk(_session, call):
        for steps in (3, 5):
            torch_job(steps).write(tmp_path)
            assert len((await call("steps"))["tables"]["steps"]) == steps

    Trace().write(tmp_path)
    converse(talk, tmp_path)


def test_malformed_messages_get_errors_and_the_end_of_input_ends_it(tmp_path):
    call = {"id": 2, "method": "tools/call", "params": {"name": 5}}
    lines = ["{", "[" * 10**5 + "]" * 10**5, "", json.dumps(call), '{"id": 3, "method": "x"}']
    done = run("mcp", tmp_path, input="\r\n".join([*lines, '{"id": 4, "method": "ping"}']))
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert [reply.get("error", {}).get("code") for reply in replies] == [
        *(-32700, -32600, -32602, -32601),
        None,
    ]
    assert done.returncode == 0


def test_the_skills_commands_lead_from_the_verdict_to_a_checked_fix(demo):
    text = (ROOT / "skills" / "stepscope" / "SKILL.md").read_text()
    lines = [
        line for block in re.findall(r"```sh\n(.*?)```", text, re.S) for line in block.split("\n")
    ]
    said = [
        subprocess.run(
            [PROGRAM, *shlex.split(line)[1:]], cwd=demo, capture_output=True, text=True, check=True
        ).stdout
        for line in lines
        if line.strip()
    ]
    assert "1. straggler" in said[0] and "rank 2" in said[0] and "Healthy" in said[-1]
    # One layer's gradients are still reduced after the backward pass, which no prediction knows.
    predicted = float(re.search(r"Predicted: ([\d.]+) ms", said[-3])[1])
    measured = float(re.search(r"ms to ([\d.]+) ms", said[-2])[1])
    assert predicted == pytest.approx(measured, rel=0.06)
    commands = {row["name"] for row in ask("describe").analyses} | {"mcp", "runs", "COMMAND"}
    assert set(re.findall(r"`stepscope (\w+)", text)) <= commands
