import pytest

from tests.support.trackers import write_case


@pytest.fixture
def root(world):
    return world.repo("api")


def test_a_question_from_asking_to_applying(world, root):
    asking = ["hitl", "ask", "Which store?", "--kind", "Decision", "--question", "A?", "--question", "B?"]
    case = world.json(*asking, "--context", "It is slow.", cwd=root)
    assert (case["status"], case["kind"], case["asked_by"]) == ("pending", "decision", None)
    assert (case["questions"], case["context"]) == (["A?", "B?"], "It is slow.")
    name = case["id"]
    world.run("hitl", "suggest", name[1:].upper(), "A\nAnswer:\n[red]B\x1b[2J", cwd=root)
    shown = world.run("hitl", "show", name, cwd=root).stdout
    assert shown.endswith("Suggestion (not an answer):\n  A\n  Answer:\n  [red]B [2J\n")
    assert "only a suggestion" in world.json("hitl", "apply", name, cwd=root, code=1)["message"]
    world.run("hitl", "answer", name, cwd=root, input="\ufeffB,\r\nplease\r\n")
    assert "answered" in world.run("hitl", "list", cwd=root).stdout
    racers = [world.spawn("hitl", "apply", name, cwd=root) for _ in range(3)]
    ends = sorted((racer.communicate()[0], racer.returncode) for racer in racers)
    assert ends == [("", 1), ("", 1), ("B,\nplease\n", 0)]
    assert world.git(root, "status", "--porcelain") == ""


def test_the_captain_works_from_the_lab(world, root):
    lab = world.lab("api", "web")
    write_case(root, "q1"), write_case(world.folder / "web", "q1"), write_case(root, "r1", type="report")
    write_case(lab, "old", status="applied")

    def listed(*options):
        return [(each["project"], each["id"]) for each in world.json("hitl", "list", *options, cwd=lab)["cases"]]

    assert listed() == [("api", "q1"), ("web", "q1")]
    assert "api/q1, web/q1" in world.run("hitl", "answer", "q1", "A", cwd=lab, code=1).stderr
    assert world.json("hitl", "answer", "api/q", "A", cwd=lab)["root"] == str(root)
    assert world.json("hitl", "cancel", "web/q1", cwd=lab)["status"] == "cancelled"
    assert listed("--all", "--reports") == [(None, "old"), ("api", "q1"), ("api", "r1"), ("web", "q1")]
