"""What a run has bought from outside, held against its budgets. All accounting passes here."""

from .errors import Pause
from .oracle_config import Endpoint


class Ledger:
    """Counts by name, such as "oracle.calls". The trace's head keeps them across a crash."""

    def __init__(self, counts: dict[str, int] | None = None) -> None:
        self.counts = dict(counts or {})

    def add(self, name: str, amount: int = 1) -> None:
        if amount:
            self.counts[name] = self.counts.get(name, 0) + amount

    def begin_call(self, oracle: str, endpoint: Endpoint) -> None:
        """Count a request that is about to be sent, or raise Pause if it may not be."""
        calls, prompt, completion = (
            self.counts.get(f"{oracle}.{name}", 0)
            for name in ("calls", "prompt_tokens", "completion_tokens")
        )
        for unit, spent, budget in (
            ("calls", calls, endpoint.budget_calls),
            ("tokens", prompt + completion, endpoint.budget_tokens),
        ):
            if budget is not None and spent >= budget:
                raise Pause(
                    f"the budget of {budget:,} {unit} is spent; "
                    f"raise it with --set {oracle}.budget_{unit}=N"
                )
        self.add(f"{oracle}.calls")

    def end_call(self, oracle: str, prompt_tokens: int, completion_tokens: int) -> None:
        self.add(f"{oracle}.prompt_tokens", prompt_tokens)
        self.add(f"{oracle}.completion_tokens", completion_tokens)
