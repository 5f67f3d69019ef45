"""The align commands as child processes.  Their messages go to our standard error."""

import json
import shutil
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

Row = dict[str, Any]


class AlignError(RuntimeError):
    """A command failed, or refused a record."""


def command_line(name: str, options: Sequence[str]) -> list[str]:
    if not shutil.which(name):
        raise AlignError(f"{name} is not on PATH; install align, or add its bin folder")
    return [name, "--input-format=json", *options]


def encode(record: Row) -> bytes:
    return json.dumps(record).encode() + b"\n"


def stop(process: "subprocess.Popen[bytes]") -> None:
    with process:
        process.terminate()


class Tokenize:
    """An align-tokenize that stays running, since the harness asks for one text at a time."""

    def __init__(self, *options: str) -> None:
        self.options = options
        self.process: subprocess.Popen[bytes] | None = None

    def ask(self, record: Row) -> Row:
        """Returns the record's row, which may be an error row."""
        if not self.process:
            self.process = subprocess.Popen(
                command_line("align-tokenize", self.options),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            weakref.finalize(self, stop, self.process)
        assert self.process.stdin and self.process.stdout
        try:
            self.process.stdin.write(encode(record))
            self.process.stdin.flush()
        except BrokenPipeError:
            self.process.communicate()
        else:
            if line := self.process.stdout.readline():
                return json.loads(line)
        raise AlignError(f"align-tokenize ended with status {self.process.wait()}; see above")

    def get(self, record: Row, key: str) -> Any:
        row = self.ask(record)
        if row.get("row_type") == "error":
            raise AlignError(f"align-tokenize refused a record ({row['code']}); see above")
        return row[key]


def read_lines(process: "subprocess.Popen[bytes]", lines: "SimpleQueue[bytes | int]") -> None:
    """Queues the lines of a process, and then its exit status."""
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            lines.put(line)
    lines.put(process.wait())


def generate(shards: Sequence[Sequence[str]], records: Iterable[Row]) -> Iterator[Row]:
    """Runs an align-generate with each list of options, and yields their rows as they come.
    An error row ends them all."""
    lines: SimpleQueue[bytes | int] = SimpleQueue()
    with ExitStack() as stack:
        # From a file, unlike a pipe, the command can tell how much time is left.
        file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="align-lm-eval-"))
        file.writelines(map(encode, records))
        file.flush()
        for options in shards:
            command = command_line("align-generate", [*options, file.name])
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
            reader = threading.Thread(target=read_lines, args=(process, lines))
            reader.start()
            stack.callback(reader.join)
            stack.callback(process.terminate)
        for _ in shards:
            while isinstance(line := lines.get(), bytes):
                row = json.loads(line)
                if row["row_type"] == "error":
                    raise AlignError(f"align-generate refused a request ({row['code']}); see above")
                yield row
            if line != 0:
                raise AlignError(f"align-generate ended with status {line}; see above")
