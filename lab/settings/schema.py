"""The base model and the field types of the settings sections."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator


def _no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character cannot be passed to a program")
    return text


def lower(value: object) -> object:
    """Lower-case a string. Used as a `BeforeValidator`, so that a choice may be typed in any letter case."""
    return value.lower() if isinstance(value, str) else value


Text = Annotated[str, AfterValidator(_no_nul)]
Name = Annotated[str, Field(min_length=1), AfterValidator(_no_nul)]
Argv = Annotated[tuple[Text, ...], Field(min_length=1)]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        """Treat a known key with no value as unset, as when the lines under it are commented out."""
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}
