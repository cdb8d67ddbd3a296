"""What a request holds, in the log's own column names."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, create_model

from abc_control.corpus.schema import Schema
from abc_control.method.model import Model

MOST_BYTES, MOST_ROWS, MOST_HISTORIES = 2**20, 1000, 100

_Number = Annotated[float, Field(allow_inf_nan=False)]
_Text = Annotated[str, StringConstraints(max_length=1000)]
_Label = _Text | bool | int | _Number


def bodies_of(model: Model) -> tuple[type[BaseModel], type[BaseModel]]:
    """The types of one history, and of a batch of them."""
    row: Any = _row(model.search.data.schema)
    needed = max(model.search.look_back, 2)  # the default fallback reads the last step
    rows = Field(
        min_length=1,
        max_length=MOST_ROWS,
        description=f"The episode's last {needed} steps or more, as far as it has them. The last "
        "row is the present, and needs no action.",
    )
    step = Field(
        None,
        ge=0,
        lt=2**31,
        description="The present's position in its episode, from 0, if the rows start later.",
    )
    fallback = Field(None, description="An action for if the step is unsupported: the old loop's.")
    forbidden = Field(None, max_length=1000, description="Discrete actions to rule out.")
    history: Any = create_model(
        "History",
        __config__=ConfigDict(extra="forbid"),
        rows=(list[row], rows),
        step=(int | None, step),
        fallback=(_Label | list[_Label] | None, fallback),
        forbidden=(list[_Label | list[_Label]] | None, forbidden),
    )
    histories = list[history], Field(min_length=1, max_length=MOST_HISTORIES)
    return history, create_model(
        "Batch", __config__=ConfigDict(extra="forbid"), histories=histories
    )


def _row(schema: Schema) -> type[BaseModel]:
    """A column may have any name, so that is only its field's alias."""
    number: Any = _Number | _Text if schema.missing else _Number  # words that mean "empty"

    def cell(name: str, labels: Any, **options: Any) -> tuple[Any, Any]:
        kind = number if labels is None else _Label
        examples = None if labels is None else [*dict.fromkeys(labels)][:30]
        return kind | None, Field(alias=name, title=name, examples=examples, **options)

    columns = {
        f.name: cell(f.name, f.labels if f.last_day is None else ()) for f in schema.features
    }
    for j, name in enumerate(schema.action.columns):
        labels = schema.action.labels
        parts = labels and [label[j] if isinstance(label, tuple) else label for label in labels]
        columns[name] = cell(name, parts, default=None, description="What was really done.")
    for name in filter(None, (schema.episode, schema.date, schema.time)):
        columns.setdefault(name, (_Label | None, Field(None, alias=name, title=name)))
    fields: dict[str, Any] = {f"column_{i}_": f for i, f in enumerate(columns.values())}
    return create_model("Row", __config__=ConfigDict(extra="allow"), **fields)
