"""Timing whole processes side by side."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]


@dataclass
class Timing:
    """The median seconds and the greatest peak memory of a command, and what it last printed."""

    seconds: float
    megabytes: float
    output: str
    errors: str

    def json(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


def once(command: Command, patience: float = 1e6) -> Timing:
    """A command that outlasts the patience is ended, and has that time."""
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, stdin=subprocess.DEVNULL)
        assert process.stderr is not None
        timer = threading.Timer(patience, process.kill)
        timer.daemon = True
        timer.start()
        errors = process.stderr.read()
        timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode and seconds < patience:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.decode()}")
        output.seek(0)
        return Timing(
            seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read(), errors.decode()
        )


def compare(commands: Mapping[str, Command], runs: int) -> dict[str, Timing]:
    """Runs the commands in turns, so that a slow spell of the machine hits them all, and prints a table."""
    rounds = [{name: once(command) for name, command in commands.items()} for _ in range(runs)]
    timings = {
        name: Timing(
            statistics.median(one[name].seconds for one in rounds),
            max(one[name].megabytes for one in rounds),
            rounds[-1][name].output,
            rounds[-1][name].errors,
        )
        for name in commands
    }
    print("\n| Run | Seconds | Peak MB |\n|---|---|---|")
    for name, timing in timings.items():
        print(f"| {name} | {timing.seconds:.3g} | {timing.megabytes:,.0f} |")
    print(flush=True)
    return timings


def agree(ours: Mapping[str, float], theirs: Mapping[str, float], tolerance: float) -> None:
    """Ends the benchmark unless every one of a peer's values matches."""
    for name, value in theirs.items():
        if abs(ours[name] - value) > tolerance:
            sys.exit(f"{name} differs: edgetide gives {ours[name]}, the peer {value}")
