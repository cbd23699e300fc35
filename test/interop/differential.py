#!/usr/bin/env python3
"""differential.py FIRST-SEED COUNT [--parallel N] [--verbose]

Runs stock opensm on its own libosmvendor and on madbind's under seeded faults, and compares the ports that it keeps.
It takes madbind and opensm from PATH. docs/testing.md has the rules.
"""

from __future__ import annotations

import argparse
import os
import queue
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

SIDES = ("stock", "default", "narrow")
STEADY_KINDS = ("deaf cables", "lossy cables", "hung switch", "ignored attribute", "slow relay", "shallow queues",
                "slow device", "small reply buffer")
PASSING_KINDS = ("pause", "burst")
# Three of each passing kind, since those are judged by their sum.
KINDS = STEADY_KINDS + 3 * PASSING_KINDS
ONSETS = "onset of a steady one"  # In mid-sweep, which is judged as a passing fault is.
SERIES_SECONDS = 0.8  # OpenSM's four tries of 200 ms.
LONGEST_SWEEP_SECONDS = 240
# Stock differs from itself between runs, so it can lose a round to itself, but hardly this many running.
REPLAYS = 6


@dataclass
class Scenario:
    seed: int
    kind: str
    topology: str
    shape: str
    timing: list[str]  # These and the next are arguments of `madbind fault`.
    faults: list[str] = field(default_factory=list)
    hits_bring_up: bool = False  # Otherwise the second sweep.
    in_mid_sweep: bool = False
    skip: int = 0  # The packets that a loss lets pass first.
    delay: float = 0  # The seconds after which any other fault begins.
    lasts: float | None = None
    has_living_hosts: bool = False

    @property
    def is_steady(self) -> bool:
        return self.kind in STEADY_KINDS

    def __str__(self) -> str:
        when = ("bring-up" if self.hits_bring_up else "second sweep") + (", midway" if self.in_mid_sweep else "")
        lasting = f" for {self.lasts:.1f} s" if self.lasts else ""
        shape = self.shape + (", living hosts" if self.has_living_hosts else "")
        return f"seed {self.seed}, {self.kind}, {shape}, {when}: {'; '.join(self.timing + self.faults)}{lasting}"


def tree(leaves: int, spines: int, hosts: int, cables: int) -> str:
    """`hosts` are on each leaf, and `cables` join each leaf to each spine."""
    lines = []
    for leaf in range(leaves):
        for host in range(1, hosts + 1):
            lines += [f'Hca 1 "host{leaf * hosts + host}"', f'[1] "leaf{leaf + 1}"[{host}]', ""]
    for leaf in range(leaves):
        lines.append(f'Switch {hosts + spines * cables} "leaf{leaf + 1}"')
        lines += [f'[{host}] "host{leaf * hosts + host}"[1]' for host in range(1, hosts + 1)]
        lines += [f'[{hosts + spine * cables + cable}] "spine{spine + 1}"[{leaf * cables + cable}]'
                  for spine in range(spines) for cable in range(1, cables + 1)] + [""]
    for spine in range(spines):
        lines.append(f'Switch {leaves * cables} "spine{spine + 1}"')
        lines += [f'[{leaf * cables + cable}] "leaf{leaf + 1}"[{hosts + spine * cables + cable}]'
                  for leaf in range(leaves) for cable in range(1, cables + 1)] + [""]
    return "\n".join(lines)


def make_scenario(seed: int) -> Scenario:
    dice = random.Random(seed)
    kind = KINDS[seed % len(KINDS)]
    leaves, hosts = dice.randint(2, 4), dice.randint(2, 8)
    spines, cables = dice.choice([(1, 4), (2, 1), (2, 2), (2, 3), (3, 1), (4, 1)])
    made = Scenario(seed, kind, tree(leaves, spines, hosts, cables), f"{leaves}x{hosts} hosts, {spines}x{cables} cables",
                    [f"service-time {dice.choice([50, 250, 1000])}us", "smp-queue 8"])
    made.hits_bring_up = dice.random() < 0.3
    made.in_mid_sweep = dice.random() < (0.5 if made.is_steady else 0.8)
    if made.in_mid_sweep:
        made.skip, made.delay = dice.randint(1, 40), dice.uniform(0, 0.03)

    leaf = f"leaf{dice.randint(1, leaves)}"
    switch = dice.choice([leaf, f"leaf{dice.randint(2, leaves)}", f"spine{dice.randint(1, spines)}"])
    uplinks = range(hosts + 1, hosts + spines * cables + 1)
    some_uplinks = sorted(dice.sample(uplinks, dice.randint(1, len(uplinks) - 1)))
    # The SM is on host1, so a fault on that cable hits every SMP.
    place = dice.choice([f"--node {switch}", f"--node {switch}", f"--node {leaf} --port {uplinks[0]}",
                         "--node host1 --port 1"])
    if kind == "deaf cables":
        made.faults = [f"loss 1 --node {leaf} --port {port}" for port in some_uplinks]
    elif kind == "lossy cables":
        made.faults = [f"loss {dice.choice([0.05, 0.1, 0.2, 0.3])} --node {leaf} --port {port}" for port in some_uplinks]
    elif kind == "hung switch":
        made.faults = [f"silence {dice.choice([f'leaf{dice.randint(2, leaves)}', f'spine{dice.randint(1, spines)}'])}"]
    elif kind == "ignored attribute":
        made.faults = [f"loss 1 --node {switch} --attribute {dice.choice(['0x10', '0x12', '0x15', '0x16', '0x19'])}"]
    elif kind == "slow relay":
        # Nearly every SMP passes leaf1 and a spine, so a very slow one there would only make the run long.
        each = dice.choice([100, 500, 2000] if switch == "leaf1" or "spine" in switch else [1000, 5000, 20000])
        made.faults = [f"relay-time {each}us --node {switch}", f"smp-queue {dice.choice([2, 3, 4, 8])} --node {switch}"]
    elif kind == "shallow queues":
        made.faults = [f"smp-queue {dice.randint(0, 2)}" + dice.choice(["", f" --node {switch}"])]
    elif kind == "slow device":
        made.faults = [f"service-time {dice.choice([10, 25, 45, 70])}ms --node {switch}"]
    elif kind == "small reply buffer":
        made.faults = [f"reply-buffer {dice.choice([100, 500])}us {dice.choice([2, 4, 16])}"]
    elif kind == "pause":
        made.faults = [f"loss 1 {place}"]
        # It ends halfway through a series, so that a late heal changes little.
        made.lasts = (dice.randint(0, 4) + 0.4) * SERIES_SECONDS
    else:
        # Only SMPs, or the hosts' joins would use the burst up.
        made.faults = [f"loss 1 {place} --class 0x81 --count {dice.randint(4, 40)}"]
    made.has_living_hosts = dice.random() < 0.5
    return made


@dataclass
class Outcome:
    at_onset: frozenset[str]  # The ports that opensm has after the sweep that the fault first hit.
    in_the_end: frozenset[str]  # Under a steady fault, those after a further, whole sweep.
    hosts_lack: str = ""  # Why living hosts are not all in their groups' trees, once the fault has been healed.


class Run:
    """One opensm on a fabric of its own."""

    def __init__(self, scenario: Scenario, side: str, folder: Path) -> None:
        self.scenario, self.side, self.folder = scenario, side, folder
        self.name = f"differential-{os.getpid()}-{scenario.seed}-{side}"
        self.sweeps: queue.Queue[tuple[int, frozenset[str]] | None] = queue.Queue()
        self.sweeps_begun = 0
        self.processes: list[subprocess.Popen[str]] = []
        self.found_side = "stock"
        self.last_words = ""

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        own_files = {"OSM_CACHE_DIR": str(self.folder), "OSM_TMP_DIR": str(self.folder)}
        self.processes.append(subprocess.Popen(["madbind", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                               text=True, errors="replace", env=os.environ | own_files))
        return self.processes[-1]

    def fault(self, arguments: str) -> None:
        subprocess.run(["madbind", "fault", "--attach", self.name, *arguments.split()], check=True)

    def start_opensm(self) -> None:
        library = ["--keep-osmvendor"] if self.side == "stock" else []
        window = ["env", "MADBIND_WIDEN=0"] if self.side == "narrow" else []
        opensm = self.start("run", "--attach", self.name, *library, "--", *window,
                            "opensm", "-F", "/dev/null", "-f", "stdout", "-d2", "-D", "7", "-s", "0")
        threading.Thread(target=self.read_log, args=[opensm], daemon=True).start()

    def read_log(self, opensm: subprocess.Popen[str]) -> None:
        ports: set[str] = set()
        for line in opensm.stdout or []:
            self.last_words = line.strip() or self.last_words
            if "madbind: the window of SMPs is" in line:
                self.found_side = "default" if "widened" in line else "narrow"
            if "INITIATING HEAVY SWEEP" in line:
                self.sweeps_begun += 1
            elif change := re.search(r"(Assigned|Assigning SM's|Discovered new|Removed) port (with GUID:)?(0x\w+)", line):
                (ports.discard if change[1] == "Removed" else ports.add)(change[3])
            elif re.search(r"^\*+ SUBNET UP|-> Errors during initialization", line):
                self.sweeps.put((self.sweeps_begun, frozenset(ports)))
        self.sweeps.put(None)

    def end_of_sweep(self, begun_after: int = 0) -> frozenset[str]:
        """The ports that opensm has then."""
        while True:
            try:
                ended = self.sweeps.get(timeout=LONGEST_SWEEP_SECONDS)
            except queue.Empty:
                raise RuntimeError(f"{self.side}: sweep {self.sweeps_begun} did not end, or the next did not begin, "
                                   f"after {self.last_words!r}, in {self.scenario}") from None
            if ended is None:
                raise RuntimeError(f"{self.side}: opensm has ended with {self.last_words!r}, in {self.scenario}")
            if ended[0] > begun_after:
                return ended[1]

    def ask_for_sweep(self) -> None:
        if len(self.processes) == 1:
            self.start_opensm()
        else:
            self.processes[-1].send_signal(signal.SIGHUP)

    def sweep_under_fault(self) -> Outcome:
        scenario = self.scenario
        losses = [fault for fault in scenario.faults if fault.startswith("loss")]
        others = [fault for fault in scenario.faults if fault not in losses]
        for fault in losses:
            self.fault(f"{fault} --skip {scenario.skip}")
        if scenario.in_mid_sweep:
            self.ask_for_sweep()
            time.sleep(scenario.delay)
        for fault in others:
            self.fault(fault)
        if not scenario.in_mid_sweep:
            self.ask_for_sweep()
        if scenario.lasts:
            time.sleep(scenario.lasts)
            self.fault(re.sub(r"loss \S+", "loss 0", losses[0]))
        at_onset = self.end_of_sweep()
        if not (scenario.is_steady and scenario.in_mid_sweep):
            return Outcome(at_onset, at_onset)

        # What a fault has hit in mid-sweep depends on the order of the SMPs, so a whole sweep under it is judged too.
        for fault in losses:
            self.fault(re.sub(r"loss \S+", "loss 0", fault))
            self.fault(fault)
        begun = self.sweeps_begun
        self.ask_for_sweep()
        return Outcome(at_onset, self.end_of_sweep(begun))

    def heal_and_wait(self) -> str:
        """Empty if the subnet comes up, and else the reason."""
        self.fault("heal")
        self.ask_for_sweep()
        return subprocess.run(["madbind", "wait", "--attach", self.name, "--idle", "200ms", "--timeout", "90000"],
                              capture_output=True, text=True, check=False).stderr.strip()

    def play(self) -> Outcome:
        (self.folder / "tree").write_text(self.scenario.topology)
        try:
            fabric = self.start("sim", "--name", self.name, "--fabric", str(self.folder / "tree"),
                                "--seed", str(self.scenario.seed),
                                "--hosts", "ipoib" if self.scenario.has_living_hosts else "none")
            if fabric.stdout is None or "ready\n" not in fabric.stdout:
                raise RuntimeError(f"the fabric did not start, in {self.scenario}")
            for setting in self.scenario.timing:
                self.fault(setting)
            if not self.scenario.hits_bring_up:
                self.ask_for_sweep()
                if len(self.end_of_sweep()) != count_ports(self.scenario):
                    raise RuntimeError(f"{self.side}: the sound fabric did not come up whole, in {self.scenario}")
            outcome = self.sweep_under_fault()
            if self.scenario.has_living_hosts:
                outcome.hosts_lack = self.heal_and_wait()
            if self.found_side != self.side:
                raise RuntimeError(f"{self.side}: opensm ran on the wrong library, or with the wrong window")
            return outcome
        finally:
            for process in reversed(self.processes):
                process.kill()
                process.wait()


def count_ports(scenario: Scenario) -> int:
    return len(re.findall(r"^(Hca|Switch) ", scenario.topology, re.MULTILINE))


def play_sides(scenario: Scenario) -> dict[str, Outcome]:
    outcomes = {}
    for side in SIDES:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            outcomes[side] = Run(scenario, side, Path(folder)).play()
    return outcomes


def excess(scenario: Scenario, outcomes: dict[str, Outcome], side: str) -> int:
    """How many more ports than stock `side` dropped under a passing fault."""
    if scenario.is_steady and not scenario.in_mid_sweep:
        return 0
    return len(outcomes["stock"].at_onset) - len(outcomes[side].at_onset)


def is_worse_under_passing_faults(side: str, results: list[tuple[Scenario, dict[str, Outcome]]],
                                  pool: ThreadPoolExecutor) -> bool:
    """A higher sum may be chance, so it must show again in each replay of the scenarios that differed."""
    differing = [scenario for scenario, outcomes in results if excess(scenario, outcomes, side)]
    for replay in range(REPLAYS + 1):
        if replay:
            results = list(zip(differing, pool.map(play_sides, differing)))
        more = sum(excess(scenario, outcomes, side) for scenario, outcomes in results)
        if replay or more > 0:
            print(f"round {replay + 1} of seeds {[scenario.seed for scenario in differing]}: "
                  f"{side} drops {more:+} ports against stock", flush=True)
        if more <= 0:
            return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--parallel", type=int, default=20, help="a run mostly waits for timeouts")
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    # Under nohup, `madbind run` would inherit the ignoring of SIGHUP, and not pass it on. A handler is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)

    scenarios = [make_scenario(seed) for seed in range(given.first, given.first + given.count)]
    dropped: dict[str, Counter[str]] = {kind: Counter() for kind in (*KINDS, ONSETS)}
    results: list[tuple[Scenario, dict[str, Outcome]]] = []
    failures = 0
    with ThreadPoolExecutor(given.parallel) as pool:
        for scenario, played in [(scenario, pool.submit(play_sides, scenario)) for scenario in scenarios]:
            if problem := played.exception():
                failures += 1
                print(f"FAILED: {problem}", flush=True)
                continue
            outcomes = played.result()
            results.append((scenario, outcomes))
            lacking = {side: count_ports(scenario) - len(outcomes[side].in_the_end) for side in SIDES}
            dropped[scenario.kind].update(lacking)
            if scenario.is_steady and scenario.in_mid_sweep:
                dropped[ONSETS].update({side: count_ports(scenario) - len(outcomes[side].at_onset) for side in SIDES})
            if given.verbose:
                print(f"{scenario}: dropped {lacking}", flush=True)
            if outcomes["stock"].hosts_lack:
                print(f"stock does not recover: {outcomes['stock'].hosts_lack}, in {scenario}", flush=True)
            for side in SIDES[1:]:
                if outcomes[side].hosts_lack and not outcomes["stock"].hosts_lack:
                    failures += 1
                    print(f"FAILED: {side} does not recover: {outcomes[side].hosts_lack}, in {scenario}", flush=True)
                if scenario.is_steady and (lost := outcomes["stock"].in_the_end - outcomes[side].in_the_end):
                    failures += 1
                    print(f"FAILED: {side} lacks {len(lost)} ports that stock has, in {scenario}", flush=True)
        for side in SIDES[1:]:
            if is_worse_under_passing_faults(side, results, pool):
                failures += 1
                print(f"FAILED: under passing faults {side} drops more ports than stock, in every round", flush=True)

    print(f"{'ports dropped':24}" + "".join(f"{side:>9}" for side in SIDES))
    for kind, counts in dropped.items():
        print(f"{kind:24}" + "".join(f"{counts[side]:9}" for side in SIDES))
    print(f"{given.count} scenarios, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
