"""One method for each command that only reads. `make docs` writes this file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal

from stepscope.reading.results import Result


class Analyses(ABC):
    @abstractmethod
    def _run(self, command: str, arguments: Mapping[str, object]) -> Result: ...

    def report(
        self,
        *,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Where the step time went: breakdown, findings and top ops.
        Tables: summary, findings, breakdown, top_ops, checks, details, measurements, kinds,
          holders, goodput, slow_processes, pauses.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("report", locals())

    def diagnose(
        self,
        *,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Why the step is slow: each cause with the gain of its fix, evidence and advice.
        Tables: findings, checks, summary, measurements.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("diagnose", locals())

    def what_if(
        self,
        *,
        scale: Sequence[str] | None = None,
        fix: Sequence[str] | None = None,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Predict the step after a change, or list the changes that would gain the most.
        Tables: prediction, levers, changes, schedule, edges.
        scale: Multiply durations, and repeat it for more. A selector is kernel:GLOB, op:GLOB,
          scope:GLOB, range:GLOB (on the host), or class:compute, communication or copy.
        fix: Remove the cause of a finding of `diagnose`, and repeat it for more.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("what-if", locals())

    def diff(
        self,
        after: "Analyses | str | os.PathLike[str]",
        *,
        fail_above: float | str | None = None,
        fail_on_work: float | str | None = None,
        all_steps: bool = False,
        markdown: bool = False,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """What changed from one capture to another, per step, and which scope is to blame.
        Tables: changes, ops, kernels, collectives, breakdown, memory, summary, holders,
          markdown, sizes.
        fail_above: Exit 3 if the median step, or the mean or median step with its gap, grew by
          more than this and than the first capture's noise.
        fail_on_work: Exit 3 if FLOPs, memory traffic or peak memory grew by more than this.
        all_steps: Of two runs, compare and gate on the times of all their steps, as is done if
          one has no capture.
        markdown: Print a pull-request comment.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("diff", locals())

    def critical_path(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The chain of host, device and cross-device work that sets a step's length.
        Tables: path, chain, edges.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("critical-path", locals())

    def steps(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Each step's time and where it went, by host and by device.
        Tables: steps, device_steps.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("steps", locals())

    def devices(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """How busy each device was, with what, and why it was idle.
        Tables: devices, streams.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("devices", locals())

    def programs(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Compiled programs, with their executions and time.
        Tables: programs, autotuning.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("programs", locals())

    def ops(
        self,
        *,
        by: Literal["op", "scope", "category", "framework-op", "source", "name", "shape"]
        | None = None,
        depth: int | None = None,
        filter: str | None = None,
        side: Literal["device", "host"] | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Time by op, or by scope, category, framework op or source line.
        Tables: ops, unclaimed.
        by: Group ops by this. `name` joins ops of one name across programs and scopes, and
          `shape` splits those groups by the shapes of their inputs.
        depth: With --by scope, keep the first N levels of each scope.
        filter: Only ops with this text, in any case, in their name, program, category, scope,
          source or framework op.
        side: Work on the devices (the default), or the framework's ops and annotations on host
          threads.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("ops", locals())

    def kernels(
        self,
        *,
        filter: str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """GPU kernels, with launch shape, registers, occupancy and tensor-core use.
        Tables: kernels, launches.
        filter: Only kernels with this text, in any case, in their name or op.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("kernels", locals())

    def collectives(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Communication by kind and size: exposed and hidden time, waiting, and bandwidth.
        Tables: collectives.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("collectives", locals())

    def compile(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Compilation time, by program and by compiler pass.
        Tables: compilations, passes.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("compile", locals())

    def roofline(
        self,
        *,
        filter: str | None = None,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Each op against the device's peaks: what bounds it, and what it could save.
        Tables: roofline, steps, peaks.
        filter: Only ops with this text, in any case, in their name, program, category, scope or
          source.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("roofline", locals())

    def tree(
        self,
        *,
        by: Literal["program", "scope"] | None = None,
        depth: int | None = None,
        children: int | None = None,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Ops as a tree, by program and category or by scope, ranked by wasted time.
        Tables: tree.
        by: The upper levels; the default is program.
        depth: Keep N levels. A terminal's default is 3.
        children: Keep the first N children of each node. A terminal's default is 4.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("tree", locals())

    def layers(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The time of each repeated layer and its parts, and which layers differ.
        Tables: layers, stacks.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("layers", locals())

    def memory(
        self,
        *,
        filter: str | None = None,
        at: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Peak memory and what fills it, by compiled program, allocator and source line.
        Tables: programs, allocators, spaces, buffers, curve, live, use, steps, holders, stacks,
          kinds, annotations, pins, history.
        filter: Only programs and allocators with this text, in any case, in their name.
        at: For a snapshot, list what is alive at this time, such as 35.2, and not at the peak.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("memory", locals())

    def hang(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Which rank holds up a hung job, from its flight-recorder dumps.
        Tables: suspects, waits, threads, summary.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("hang", locals())

    def hlo(
        self,
        *,
        program: str | None = None,
        op: str | None = None,
        depth: int | None = None,
        open_fusions: bool = False,
        dot: bool = False,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """List compiled programs, print one's HLO, or show the neighbourhood of an op.
        Tables: programs, instructions, lines.
        program: Print this program, by name or id.
        op: Print this instruction with its operands and users.
        depth: How many operands or users away from --op to go; the default is 2. At most 300
          instructions are shown.
        open_fusions: Show what is inside each fusion.
        dot: Print a Graphviz graph, coloured by time.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("hlo", locals())

    def input(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The input pipeline's stages and copies, and how long a step waits on each.
        Tables: stages.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("input", locals())

    def megascale(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Collectives between TPU slices: stall, slack and the bandwidth that each needs.
        Tables: transfers.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("megascale", locals())

    def inference(
        self,
        *,
        peak_flops: float | str | None = None,
        peak_bandwidth: float | str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """A server's throughput and latency: by kind of step, batch size and request.
        Tables: latency, requests, batches, kinds, sizes.
        peak_flops: One device's FLOPs per second, at every precision: 312T or 3.12e14.
        peak_bandwidth: One device's memory bandwidth in bytes per second: 1555G.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("inference", locals())

    def counters(
        self,
        *,
        filter: str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Hardware counters, power and heat, and what a TPU's units do in custom kernels.
        Tables: counters, units, sensors, tpu_kernels, tpu_kernel_units.
        filter: Only counters with this text, in any case, in their name.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("counters", locals())

    def ranges(
        self,
        *,
        filter: str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """NVTX ranges and annotations, projected onto the GPU work that they launched.
        Tables: ranges.
        filter: Only ranges with this text, in any case, in their name.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("ranges", locals())

    def stacks(
        self,
        *,
        by: Literal["scope", "source"] | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """Device time by scope or by source stack: the data of a flame graph.
        Tables: stacks.
        by: What the frames are; the default is scope.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("stacks", locals())

    def latencies(
        self,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The cost of each instruction, as XLA's latency-hiding scheduler wants it.
        Tables: latencies.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("latencies", locals())

    def events(
        self,
        *,
        filter: str | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The raw events, with what launched them and their arguments.
        Tables: events.
        filter: Only events with this text, in any case, in their name.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("events", locals())

    def source(
        self,
        *,
        source: str | None = None,
        op: str | None = None,
        program: str | None = None,
        line: str | None = None,
        around: int | None = None,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """The source lines around an op, or around those with the most time.
        Tables: lines, listing.
        source: The folder that has the job's code. Without it, only a `record` or nsys-jax
          archive has any.
        op: Only the ops of this name.
        program: Only the ops of this program.
        line: Only the ops whose `source` is this.
        around: Show N lines before and after. The default is 5.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Show the N places with the most time. The default is 3.
        """
        return self._run("source", locals())

    def sql(
        self,
        query: str,
        *,
        steps: str | None = None,
        kind: str | None = None,
        phase: Literal["warmup", "steady", "partial"] | None = None,
        top: int | None = None,
    ) -> Result:
        """One read-only SQLite query on the events, on every analysis and on runs. `SELECT * FROM
          tables` lists them.
        Tables: result, columns.
        query: The query. It may also stand after the paths.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        kind: Only steps of this kind, such as train or eval.
        phase: Only steps in this phase.
        top: Keep the first N rows of each table.
        """
        return self._run("sql", locals())


class RunCommands(ABC):
    @abstractmethod
    def _run(self, command: str, arguments: Mapping[str, object]) -> Result: ...

    def list(
        self,
        *,
        group: str | None = None,
        show: Sequence[str] | None = None,
        where: Sequence[str] | None = None,
        sort: Sequence[str] | None = None,
        descending: bool = False,
    ) -> Result:
        """The runs that the SDK recorded, newest first or ranked by a metric or a setting.
        Tables: runs.
        group: Only the runs of this group.
        show: Add a column for each of these: a setting, goodput, a metric's last value, or
          min:, max:, mean:, median: or last: and a metric.
        where: Only the runs that pass, as in 'loss<2.5', 'model=llama*' or 'phase!=failed'.
        sort: Sort by these columns, or by what --show takes. Runs that lack the value come
          last.
        descending: Sort from the highest value down.
        """
        return self._run("runs list", locals())

    def show(self, *, process: int | None = None) -> Result:
        """One run: its goodput, processes, captures, problems, configuration and average metrics.
        Tables: run, goodput, slow_processes, pauses, processes, captures, problems, config,
          attempts, earlier_config, averages.
        process: As this process saw it. The default is the first.
        """
        return self._run("runs show", locals())

    def goodput(self, *, process: int | None = None, top: int | None = None) -> Result:
        """Where a run's wall time went, over all its attempts, and why steps were slow.
        Tables: goodput, slow_processes, pauses, slow_steps.
        process: As this process saw it. The default is the first.
        top: Keep the first N rows of each table.
        """
        return self._run("runs goodput", locals())

    def events(self, *, process: int | None = None, top: int | None = None) -> Result:
        """A run's compilations, checkpoints, garbage collections and waits for data.
        Tables: events.
        process: As this process saw it. The default is the first.
        top: Keep the first N rows of each table.
        """
        return self._run("runs events", locals())

    def metrics(
        self,
        *,
        name: Sequence[str] | None = None,
        process: int | None = None,
        kind: str | None = None,
        steps: str | None = None,
        first_step: int | None = None,
        last_step: int | None = None,
        points: int | None = None,
    ) -> Result:
        """Every value that a run logged.
        Tables: metrics.
        name: Only these metrics, such as loss,device_*. A * stands for any text.
        process: Only the metrics of this process.
        kind: Only those of this kind of step.
        steps: Only these step numbers, both ends included: 12, 10:15, 10: or :15.
        first_step: Only from this step on.
        last_step: Only up to this step.
        points: For a chart: thin each series to N points, keeping its spikes, and leave out
          what a restart superseded.
        """
        return self._run("runs metrics", locals())

    def captures(self) -> Result:
        """A run's captures, newest first.
        Tables: captures.
        """
        return self._run("runs captures", locals())

    def urls(self, *, viewer: str | None = None) -> Result:
        """Links to a run and its captures in the viewer.
        Tables: urls.
        viewer: The viewer. The default is $STEPSCOPE_VIEWER or localhost:8791.
        """
        return self._run("runs urls", locals())

    def diff(self, *, all: bool = False) -> Result:
        """The settings in which runs differ.
        Tables: config.
        all: Also the keys on which the runs agree.
        """
        return self._run("runs diff", locals())

    def latest(self) -> Result:
        """The folder of the newest complete capture of a run, or of any folder.
        Tables: captures.
        """
        return self._run("runs latest", locals())
