import pytest

from lab.formats.patterns import checked, matching


@pytest.mark.parametrize(
    "pattern, inside, outside",
    [
        ("/billing/", "billing/a.py", "src/billing/a.py"),
        ("./auth", "auth/login.py", "src/auth/login.py"),
        ("billing/", "src/billing/a.py", "billing.py"),
        ("billing", "billing", "billings/a.py"),
        ("src/*.py", "src/deep/a.py", "lib/src/a.py"),
        ("**/migrations/*", "migrations/1.sql", "migration/1.sql"),
        ("*.sql", "db/1.sql", "db/1.sqlite"),
        ("db/**", "db/a/b", "dbs/a"),
        ("my docs/[ab].md", "my docs/a.md", "my docs/c.md"),
    ],
)
@pytest.mark.parametrize("guard", [False, True])
def test_a_path_setting_matches_as_gitignore_does_and_a_star_crosses_folders(pattern, inside, outside, guard):
    assert (matching(inside, [pattern], guard), matching(outside, [pattern], guard)) == (pattern, None)


def test_only_a_guard_ignores_letter_case_and_a_later_pattern_can_take_a_match_back():
    assert matching("Billing/A.py", ["/billing/"], guard=True) and not matching("Billing/A.py", ["/billing/"])
    assert matching("src/app.py", ["src*py"], guard=True) and not matching("src/app.py", ["src*py"])
    assert [matching(path, ["auth", "!*.md"]) for path in ("auth/a.py", "auth/a.md")] == ["auth", None]


@pytest.mark.parametrize("pattern", ["../billing", " billing", "#billing", "~/billing", "a/../b"])
def test_a_pattern_that_would_silently_miss_is_refused(pattern):
    with pytest.raises(ValueError, match="inside the project"):
        checked(pattern)
