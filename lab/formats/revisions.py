"""Hash what a row or a record means, to detect when that changes."""

import hashlib
import json

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def revision(meaning: object) -> str:
    """Hash a JSON value. Equal values give equal hashes in any process, so sort lists whose order means nothing."""
    return hashlib.sha256(_canonical(meaning).encode()).hexdigest()[:16]
