"""What a request holds, in the log's own column names."""

from functools import partial
from itertools import islice
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    create_model,
    model_validator,
)

from abc_control.corpus.readers.cells.names import EPISODE_WORDS, TIME_WORDS, name_key, words
from abc_control.corpus.schema import Schema
from abc_control.method.model import Model

MOST_BYTES, MOST_ROWS, MOST_HISTORIES = 2**20, 1000, 100
_MOST_SPARE, _MOST_SEARCHED, _LONGEST_SPARE = 4, 2000, 64  # unknown keys, and their texts' length

_Number = Annotated[float, Field(allow_inf_nan=False)]
_Text = Annotated[str, StringConstraints(max_length=1000)]
_Label = _Text | bool | int | _Number
_ORDERING = EPISODE_WORDS | TIME_WORDS


class _Strict(BaseModel):
    """Of thousands of unknown keys, it reports a few."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _few_unknown(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        known = {key: body[key] for key in cls.model_fields if key in body}
        return dict(islice(body.items(), len(known) + _MOST_SPARE)) | known


def bodies_of(model: Model) -> tuple[type[BaseModel], type[BaseModel]]:
    """The types of one history, and of a batch of them."""
    row: Any = _row(model.search.data.schema)
    needed = max(model.search.look_back, 2)  # the default fallback reads the last step
    rows = Field(
        min_length=1,
        max_length=MOST_ROWS,
        fail_fast=True,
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
    known = {field.alias for field in row.model_fields.values()}
    width = len(model.search.data.schema.action.columns)
    action: Any = _Label | Annotated[list[_Label], Field(max_length=width, fail_fast=True)]
    history: Any = create_model(
        "History",
        __base__=_Strict,
        rows=(Annotated[list[row], rows, BeforeValidator(partial(_narrowed, known))], ...),
        step=(int | None, step),
        fallback=(action | None, fallback),
        forbidden=(Annotated[list[action], Field(fail_fast=True)] | None, forbidden),
    )
    histories = list[history], Field(min_length=1, max_length=MOST_HISTORIES, fail_fast=True)
    return history, create_model("Batch", __base__=_Strict, histories=histories)


def _narrowed(known: set[str], rows: Any) -> Any:
    """The rows with the model's columns, and the few others that could be one of them renamed.

    The readers refuse a history whose episode or time has another name, so they must see those.
    """
    if not (isinstance(rows, list) and 0 < len(rows) <= MOST_ROWS):
        return rows
    if not all(isinstance(row, dict) for row in rows):
        return rows
    spare = []
    if absent := {name_key(name) for name in known if name not in rows[0]}:
        keys = [k for k in islice(rows[0], _MOST_SEARCHED) if k not in known and len(k) < 200]
        keys.sort(key=lambda key: (name_key(key) not in absent, _ORDERING.isdisjoint(words(key))))
        whole = (key for key in keys if all(_is_plain(row.get(key)) for row in rows))
        spare = list(islice(whole, _MOST_SPARE))
    return [{key: row[key] for key in (*known, *spare) if key in row} for row in rows]


def _is_plain(cell: Any) -> bool:
    if isinstance(cell, str):
        return len(cell) <= _LONGEST_SPARE and not cell.startswith(("[", "(", "{", "array"))
    return cell is None or (isinstance(cell, int | float) and abs(cell) < 1e300)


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
