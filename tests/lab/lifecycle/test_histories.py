"""Random histories of one task, in a model of the world that does what `decide` says."""

import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

from lab.lifecycle import steps
from lab.lifecycle.decide import decide, is_automatic
from lab.lifecycle.decisions import Ask, Do, Over, Wait
from lab.lifecycle.view import Condition, Coworker, Heads, StepOutcome
from lab.settings import Settings
from lab.work.flags import Inspection
from lab.work.notes import Failure
from lab.work.shipment import Merge, StepRun
from observe.reports import TaskReport
from observe.sources.work_rows import rows_of
from overseer.work.attempts import excused
from overseer.work.roles import planned_from
from tests.support.views import case, config, job, queued, work

TROUBLED_MOVES, MOST_MOVES = 60, 200


class World:
    """Agents, jobs, git and people. While it is `troubled`, any of them may fail or interfere."""

    def __init__(self, seed):
        self.random, self.now, self.troubled = random.Random(seed), 100.0, True
        self.config = config(self.random.choice(["captain", "auto"]), ["release"], max_attempts=2)
        self.view = queued() if seed % 3 else queued(handover=None)
        self.commits, self.tip, self.base, self.forked, self.conflict = 0, "0", "0", "0", False
        self.checks, self.verified, self.releases, self.error = {}, {}, 0, False
        if not self.view.handover:
            self.take(steps.Begin())  # As `work-on` does.

    def chance(self, odds):
        return self.troubled and self.random.random() < odds

    def commit(self):
        self.commits += 1
        return f"commit{self.commits}"

    def change(self, **changes):
        self.view = replace(self.view, **changes)

    def note(self, **changes):
        self.change(notes=replace(self.view.notes, **changes))

    def ship(self, **changes):
        self.change(work=replace(self.view.work, shipment=replace(self.view.work.shipment, **changes)))

    def assign(self, **changes):
        self.change(work=self.view.work.with_assignment(self.view.work.current.id, **changes))

    def agent(self, status, **changes):
        self.change(coworker=replace(self.view.coworker, condition=Condition(status, status, self.now), **changes))

    @property
    def candidate(self):
        return self.tip if self.base == self.forked or self.conflict else f"{self.tip}+{self.base}"

    def inspect(self):
        self.note(inspection=Inspection(self.tip, self.base, self.base, self.candidate, ""))

    def verify(self):
        if self.candidate not in self.checks or self.checks[self.candidate].status != "passed":
            self.checks[self.candidate] = job("running", self.candidate)
        return self.candidate

    def look(self):
        view, found = replace(self.view, changed_at=self.now), self.view.notes.inspection
        verify = self.checks.get(self.verified.get(self.tip))
        if view.progress in ("reported", "verifying", "checked"):
            return replace(view, heads=None, verify=verify if view.work.current.verify_log else None)
        if not (view.work and view.work.finished) or view.work.shipment.merged:
            return replace(view, heads=None, verify=verify)
        inspection = "none" if found.head != self.tip else "current" if found.base == self.base else "older"
        heads = Heads(self.tip, self.tip, self.base, self.tip, conflicts=("f",) * self.conflict, inspection=inspection)
        heads = replace(heads, behind=self.base != self.forked)
        return replace(view, heads=heads, verify=verify, trial=self.checks.get(self.candidate))

    def plan(self, role, reason, is_excused):
        record = excused(self.view.work, role, own_fault=not is_excused)
        self.change(work=planned_from(record, role, reason or "Again."), progress=record.current.state)

    def take(self, step):
        view = self.view
        match step.name:
            case "begin" | "launch":
                record = view.work or planned_from(work(), "worker")
                self.change(work=record.with_assignment(record.upcoming.id, state="reserved"), progress="confirmed")
                self.change(coworker=Coworker(Condition("live", since=self.now)))
                self.assign(asked=view.facts.spec_hash)
            case "resume":
                self.agent("live", alive=True, interrupted=False)
            case "remind":
                self.agent("live", reminded=True)
            case "tell_edit":
                self.agent("live", told=step.spec_hash)
                self.assign(asked=step.spec_hash)
            case "take_report":
                self.take_report(step)
            case "new_attempt" | "retry":
                if view.work.current.state == "reserved":
                    self.assign(state="failed")
                if not view.work.upcoming:
                    again = step if step.name == "new_attempt" else steps.NewAttempt(view.work.current.role)
                    self.plan(again.role, again.reason, again.excused)
                self.change(
                    work=replace(self.view.work, extra_attempts=view.work.extra_attempts + (step.name == "retry"))
                )
                if not view.handover:  # Those commands launch it too, if it has attempts left.
                    self.change(coworker=None)
            case "verify":
                self.verified[self.tip] = self.verify()
            case "inspect":
                self.inspect()
            case "rework":
                self.plan("worker", "Sent back.", all(each.excused for each in step.complaints))
                sent, record = tuple(each.key for each in step.complaints), self.view.work
                self.change(work=record.with_assignment(record.upcoming.id, complaints=sent))
            case "ask_approval":
                number = len(view.cases) + 1
                asked = case(f"c{number}", head=self.tip, round=number, asked=view.facts.spec_hash)
                self.change(cases=(*view.cases, asked))
            case "answer" | "approve":
                answer = self.random.choice(["no, mend it", "perhaps"]) if self.chance(0.4) else "yes"
                self.change(cases=tuple(each._replace(answer=each.answer or answer) for each in view.cases))
            case "begin_trial":
                self.verify()
            case "merge":
                self.merge()
            case "run_step":
                self.releases += 1
                self.change(last_step=StepOutcome(StepRun("release", ("true",), "m", self.now), "running"))
            case "rule":
                self.change(last_step=replace(view.last_step, state="passed"))
            case "finish":
                self.ship(done_at=self.now)
                self.change(facts=replace(view.facts, status="done"))
            case "prune":
                self.change(work=replace(view.work, pruned=True))
            case "run":
                self.change(handover=replace(view.handover, renewed_at=self.now))
            case "carry_on":
                self.change(halted_at=None)
            case "attach":
                self.agent("live")
            case "recheck":  # A person mends what no worker could.
                self.tip, self.forked, self.conflict = self.commit(), self.base, False
            case _:
                raise AssertionError(step)

    def take_report(self, step):
        if isinstance(step, steps.TakeReport):
            error = {"failure": "Said.", "failed_by": "report"} if self.error else {}
            self.assign(state="reported", head=self.tip, summary="Said.", shortfalls=(), **error)
        elif isinstance(step, steps.InspectReport):
            self.inspect()
        elif isinstance(step, steps.VerifyReport):
            self.verified[self.tip] = tree = self.verify()
            self.assign(verify_log="log")
            self.change(progress="verifying" if self.checks[tree].status == "running" else "checked")
        elif isinstance(step, steps.AcceptReport):
            assert self.checks[self.verified[self.tip]].status == "passed" and not self.error
            self.assign(state="succeeded")
            self.change(progress="succeeded", coworker=None)
        else:
            self.assign(state="failed", failure=step.failure, failed_by=step.by)
            self.change(progress="failed", coworker=None)
            if step.then:
                self.plan(step.then.role, step.then.reason, step.then.excused)

    def merge(self):
        tree = self.candidate
        assert self.view.notes.inspection.tree == tree
        assert self.checks[tree].status == "passed" and not self.conflict
        approved = any((each.page.text("head"), each.answer) == (self.tip, "yes") for each in self.view.cases)
        accepted = any(each.state == "succeeded" and each.head == self.tip for each in self.view.work.verdicts)
        assert approved or (accepted and self.config.ship.approval == "auto")
        self.ship(merge=Merge(self.tip, (), commit=tree, at=self.now))

    def wait(self, decision):
        view, running = self.view, [name for name, each in self.checks.items() if each.status == "running"]
        if decision.waits_for == "agent" and view.coworker.condition.status == "live":
            self.let_the_agent_act()
        elif decision.waits_for == "job" and running:
            self.checks[running[0]] = job(
                self.random.choice(["failed", "lost"]) if self.chance(0.3) else "passed", running[0]
            )
            self.change(progress="checked" if view.progress == "verifying" else view.progress)
        elif decision.waits_for == "job":
            assert view.last_step.state == "running"
            self.change(last_step=replace(view.last_step, state="unknown" if self.chance(0.3) else "passed"))
        else:
            assert self.now < decision.until < math.inf, f"it waits for nothing that is running: {decision}"
            self.now = decision.until

    def let_the_agent_act(self):
        if self.chance(0.4):
            rebooted = {"alive": False, "interrupted": True, "session": self.random.choice([None, "session"])}
            status, changes = self.random.choice(
                [("stale", {}), ("stale", {"alive": False}), ("stale", rebooted), ("blocked", {})]
            )
            self.agent(status, **changes)
            return
        self.error = self.chance(0.2)
        if self.view.work.current.role == "worker":
            self.tip, self.forked, self.conflict = self.commit(), self.base, False
        self.change(progress="reported")

    def interfere(self):
        view = self.view
        if self.chance(0.05):
            self.base, self.conflict = self.commit(), self.conflict or self.chance(0.4)
        if self.chance(0.02):
            self.change(facts=replace(view.facts, spec_hash=self.commit()))
        if view.work and view.work.finished and not view.work.shipment.merged and self.chance(0.05):
            self.tip = self.commit()
        if view.handover and self.chance(0.02):
            self.change(halted_at=self.now)

    def fails(self, step):
        """One of the autopilot's own steps may fail."""
        if not (self.view.handover and step.name != "prune" and self.chance(0.15)):
            return False
        kind, last = steps.fails_as(step), self.view.notes.failure
        count = self.random.randint(1, 4) + (last.count if last and last.step == kind else 0)
        self.note(failure=Failure(kind, self.view.subject, "It failed.", count, self.now, ""))
        return True


def follow(world):
    for move in range(MOST_MOVES):
        world.troubled, world.now = move < TROUBLED_MOVES, world.now + 1
        view = world.look()
        decision = decide(view, world.config, world.now)
        report = TaskReport(Settings(Path("/nowhere"), world.config, None, None, ()), view)
        vars(report)["decision"] = decision  # As at the model's time.
        assert len({row.facts["next"] for row in rows_of(report)} - {None}) <= 1
        if isinstance(decision, Over):
            return decision
        if isinstance(decision, Wait):
            world.wait(decision)
        elif isinstance(decision, Ask):
            # With no need of its own, the open case or the blocked agent makes one.
            assert decision.step and (decision.need or decision.step.name in ("answer", "approve", "attach"))
            world.take(decision.step)
        elif not world.fails(decision.step):
            assert isinstance(decision, Do) and (is_automatic(view, decision) or decision.until < math.inf)
            world.take(decision.step)
        world.interfere()
    raise AssertionError(f"following the steps does not end: {decision}")


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in (0, 50, 100)], ids=str)
def test_there_is_one_next_step_or_a_need_and_following_them_ends_in_one_verified_merge(seeds):
    for seed in seeds:
        world = World(seed)
        try:
            assert (follow(world).phase, world.releases) == ("done", 1)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
