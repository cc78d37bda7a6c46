"""Counting each token once, although an agent may report it for its call, in a running total, and for its turn."""

from collections import Counter
from dataclasses import dataclass, field

from acp import schema

Counts = Counter[str]
"""Tokens by the names of the `usage` signal: `input`, `output`, `cache_read` and `cache_write`."""


def counts_of(usage: schema.Usage | schema.CumulativeUsage) -> Counts:
    """Split an agent's figures by price. Empty if it gives only a total, which cannot be priced."""
    total, given_input, given_output = usage.total_tokens, usage.input_tokens, usage.output_tokens
    if given_input is None and given_output is None:
        return Counts()
    inputs = max(total - (given_output or 0), 0) if given_input is None else given_input
    outputs = max(total - inputs, 0) if given_output is None else given_output
    read, written, thoughts = usage.cached_read_tokens or 0, usage.cached_write_tokens or 0, usage.thought_tokens or 0
    # The total shows whether the agent counts the cache inside its input, and thoughts inside its output.
    beyond = total - inputs - outputs
    cache_apart = beyond >= read + written
    thoughts_apart = beyond - (read + written if cache_apart else 0) >= thoughts
    return +Counts(
        input=inputs if cache_apart else inputs - read - written,
        output=outputs + (thoughts if thoughts_apart else 0),
        cache_read=read,
        cache_write=written,
    )


@dataclass
class Tally:
    """Adds up the calls' reports and the running total apart. New tokens are those that take either past the other."""

    total: Counts | None
    """The agent's last running total. None if it is unknown, so that the next one only sets the starting point."""
    _by_model: dict[str, Counts] = field(default_factory=dict)
    _of_calls: Counts = field(default_factory=Counts)
    _of_totals: Counts = field(default_factory=Counts)
    _counted: Counts = field(default_factory=Counts)

    def add_calls(self, counts: Counts) -> Counts:
        """Take the report of one call, or of one turn. Return the tokens that are new."""
        self._of_calls += counts
        return self._new_in(self._of_calls)

    def add_total(self, usage: schema.CumulativeUsage) -> list[tuple[str | None, Counts]]:
        """Take a running total. Return the tokens that are new, with their model where the agent names it."""
        total, by_model = counts_of(usage), {each.model: counts_of(each.usage) for each in usage.models or ()}
        if not total and usage.total_tokens:
            return []
        before, models_before = self.total, self._by_model
        self.total, self._by_model = total, by_model
        if before is None:
            return []
        if total.total() < before.total():  # The agent has started its total anew.
            before, models_before = Counts(), {}
        self._of_totals += total - before
        new = self._new_in(self._of_totals)
        shares: list[tuple[str | None, Counts]] = []
        for model, counts in by_model.items():
            shares.append((model, new & (counts - models_before.get(model, Counts()))))
            new -= shares[-1][1]
        return [share for share in [*shares, (None, new)] if share[1]]

    def _new_in(self, reported: Counts) -> Counts:
        new = reported - self._counted if reported.total() > self._counted.total() else Counts()
        self._counted += new
        return new
