"""Shell for the scripted coworker that spends money or meets a limit."""

import json
import shlex

from tests.support.usage import call

UNTIL_INTERRUPTED = 'until [ -e "$OVERSEER_RUN/interrupt" ]; do sleep 0.05; done; rm "$OVERSEER_RUN/interrupt"'


def spend(usd, **fields):
    return f"signal {shlex.quote(json.dumps(call(usd=usd, **fields)))}"


def meet_limit(seconds, **fields):
    """The limit ends this long after the agent meets it."""
    error = json.dumps({"event": "error", "detail": "usage limit", **fields})
    return f"signal {shlex.quote(error[:-1])}', \"retry_at\": '$(($(date +%s) + {seconds}))'}}'"
