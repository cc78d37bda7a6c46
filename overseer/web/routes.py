"""The pages, and the actions. Each action runs the command that a person would type."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from lab import logs
from lab.cases import Case
from lab.errors import OverseerError, describe
from lab.repository.diffs import Kind, Line
from observe.model import WorkStatus
from overseer.board import commands, details
from overseer.board.commands import Outcome
from overseer.board.comments import Anchor, Comments, rejection
from overseer.board.deciding import answer_shown, as_shown
from overseer.web.guard import Access
from overseer.web.live import Lines, Live
from overseer.web.rendering import FILES, render
from overseer.web.reviews import read_review

_TAIL_LINES = 12


class _Agent(NamedTuple):
    name: str
    root: Path
    work: WorkStatus
    lines: Lines


class _Comment(BaseModel):
    head: str
    path: str
    kind: Kind
    number: int
    code: str
    text: str


class _Action(BaseModel):
    do: Literal["approve", "reject", "answer", "send", "goal"]
    root: str
    subject: str = ""
    """A case, or a task."""
    shown: str = ""
    head: str = ""
    text: str = ""
    comments: list[_Comment] = []


def _home(live: Live, asked: dict[str, str]) -> dict[str, Any]:
    digest, status = live.digest(), live.status()
    cases: dict[object, tuple[Case, str]] = {}
    for entry in (entry for entry in digest.needs if entry.kind == "question" and entry.case):
        with suppress(OverseerError, OSError):  # Its entry still shows the command.
            case = details.read_case(entry.root, str(entry.case))
            cases[entry] = case, as_shown(case)
    agents = []
    for project in status.roots:
        for work in project.work or ():
            if project.root and work.current and work.current.agent and work.current.agent.live:
                name = f"{project.id}/{work.task}" if status.lab else work.task
                lines = [each for each in live.log(project.root, work.task, work.current.id) if each[1]]
                agents.append(_Agent(name, project.root, work, lines[1:][-_TAIL_LINES:]))
    return {"digest": digest, "reviews": {}, "cases": cases, "agents": agents, "error": live.latest.error}


def _standing(live: Live, asked: dict[str, str]) -> dict[str, Any]:
    """Whether a review still stands, and the approval that has taken its place."""
    root = live.project(asked["root"])[1]
    case = details.read_case(root, asked["case"])
    own = (
        each for each in live.digest().needs if each.kind == "approval" and each.root == root and each.case != case.id
    )
    newer = next((each for each in own if case.task and (each.task or f"plan-{each.plan}") == case.task), None)
    stands = not (case.closed or case.answer) and as_shown(case) == asked["shown"]
    return {"root": root, "case": case, "stands": stands, "newer": newer}


def _logs(live: Live, asked: dict[str, str]) -> dict[str, Any]:
    project, root = live.project(asked["root"])
    work = next((each for each in project.work or () if each.task == asked["task"]), None)
    return {"root": root, "task": asked["task"], "work": work, "lines": live.log(root, asked["task"])}


def _perform(root: Path, action: _Action) -> Outcome:
    text = action.text.strip()
    if action.do == "reject":
        comments: Comments = {}
        for each in action.comments:  # Several may be on one line, or on one task of a plan.
            anchor = Anchor.at(each.head, Line(each.kind, each.code, each.path, each.number))
            comments[anchor] = f"{comments.get(anchor, '')}\n{each.text}".strip()
        text = rejection(text, comments, action.head)
    if not text and action.do != "approve":
        return Outcome(
            False, "Say what must change, or comment on a line." if action.do == "reject" else "It is empty."
        )
    if action.do == "goal":
        return commands.run(root, "plan", "new", "-", given=text)
    if action.do == "send":
        return commands.run(root, "send", "--", f"./{action.subject}", "-", given=text)
    answer = {"approve": "yes", "reject": f"Rejected: {text}", "answer": text}[action.do]
    return answer_shown(root, action.subject, action.shown, answer, "--via=web")


def application(live: Live, access: Access) -> Starlette:
    def page(path: str, template: str, read: Callable[[Live, dict[str, str]], dict[str, Any]], *keys: str) -> Route:
        def endpoint(request: Request) -> Response:
            values = read(live, {key: request.query_params.get(key, "") for key in keys})
            return HTMLResponse(
                render(template, **values, live=True, acts=not access.read_only).encode(errors="replace")
            )

        return Route(path, endpoint)

    def review(live: Live, asked: dict[str, str]) -> dict[str, Any]:
        found = read_review(live.project(asked["root"])[1], asked["case"], note=not access.read_only)
        if found.case.kind != "approval" or found.case.secret:
            raise OverseerError(f"{found.case.id} is no approval that can be given here")
        return {"review": found, **_standing(live, asked | {"shown": found.shown})}

    async def act(request: Request) -> Response:
        try:
            action = _Action.model_validate_json(await request.body())
        except ValidationError:
            return JSONResponse({"ok": False, "text": "This is no action."}, 400)
        root = (await run_in_threadpool(live.project, action.root))[1]
        outcome = await run_in_threadpool(_perform, root, action)
        live.read_again(root)
        return JSONResponse(outcome._asdict(), 200 if outcome.ok else 409)

    async def events() -> AsyncIterator[str]:
        yield "retry: 1000\n\n"
        async for has_changed in live.changes():
            yield f"data: {'changed' if has_changed else 'same'}\n\n"

    def failure(request: Request, error: Exception) -> Response:
        is_expected = isinstance(error, OverseerError | OSError)
        text = (
            describe(error)
            if isinstance(error, OverseerError | OSError)
            else logs.report_bug(error, "`overseer web`")[0]
        )
        if request.method != "GET":
            return JSONResponse({"ok": False, "text": text}, 409 if is_expected else 500)
        return HTMLResponse(
            render("error.html", text=text, live=True).encode(errors="replace"), 404 if is_expected else 500
        )

    logging.getLogger("uvicorn").setLevel(logging.CRITICAL)
    routes = [
        page("/", "home.html", _home),
        page("/review", "review.html", review, "root", "case"),
        page("/standing", "standing.html", _standing, "root", "case", "shown"),
        page("/logs", "logs.html", _logs, "root", "task"),
        Route("/act", act, methods=["POST"]),
        Route("/events", lambda _: StreamingResponse(events(), media_type="text/event-stream")),
        Route("/style.css", lambda _: FileResponse(FILES / "style.css")),
        Route("/live.js", lambda _: FileResponse(FILES / "live.js")),
    ]
    handlers: dict[Any, Any] = dict.fromkeys((OverseerError, OSError, Exception), failure)
    return Starlette(routes=[Mount(access.path, routes=routes)], exception_handlers=handlers)
