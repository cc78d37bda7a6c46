"""What a model's name tells about who serves it. Harnesses write `MODEL` or `PROVIDER/MODEL`."""

import re

_LOCAL_SERVER = re.compile(
    r"ollama|lm[-_ ]?studio|llama[-_.]?(cpp|server|swap|file)|vllm|sglang|mlx|local[-_]?ai|koboldcpp|gpt4all|^jan$"
)
_OLLAMA_TAG = re.compile(r":(latest|cloud|(\d+x)?[\d.]+[bm]\b)")
_CLOSED_WEIGHTS = re.compile(r"claude|gemini|grok|^gpt-(?!oss)|^o\d")


def names(model: str) -> list[str]:
    """Return the names that a price may be given under, in lower case and the most exact first.

    `a/b/c[1m]` gives itself, `a/b/c`, `b/c[1m]`, `b/c`, `c[1m]` and `c`.
    """
    parts = model.strip().lower().split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return list(dict.fromkeys(name for ending in endings for name in (ending, _without_window(ending))))


def split(model: str) -> tuple[str, str]:
    """Return the provider, which may be empty, and its name for the model."""
    provider, slash, name = _without_window(model.strip().lower()).partition("/")
    return (provider, name) if slash else ("", provider)


def is_local(model: str) -> bool:
    """Whether the provider is a program that serves models on one's own machine. Ollama also relays to its cloud."""
    provider, name = split(model)
    return bool(_LOCAL_SERVER.search(provider)) and "cloud" not in provider and not name.endswith("cloud")


def has_ollama_tag(model: str) -> bool:
    """Whether it is named like `deepseek-r1:14b`, which is not the model that its maker sells."""
    return bool(_OLLAMA_TAG.search(model.lower()))


def has_closed_weights(name: str) -> bool:
    """Whether nobody can serve this model without paying its maker."""
    return bool(_CLOSED_WEIGHTS.search(name))


def _without_window(name: str) -> str:
    return re.sub(r"\[\w+\]$", "", name)
