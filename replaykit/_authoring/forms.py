"""A criterion or a scenario as a form that someone can fill in without knowing its syntax.

A criterion's form is worked out from its class: its fields, their types and their help texts. So a
new kind of criterion has a form as soon as it exists. Each value in the criterion's table is one
*slot*, which is named by a JSON pointer such as `/args/amount` and holds a text. A text keeps the
type of the value that it replaces, and a blank one removes that value.
"""

import copy
import inspect
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

import attrs

from replaykit._authoring.record import hint_parts
from replaykit._errors import UsageError, suggestion
from replaykit._run.tree import rebuild
from replaykit._suite.editor import ScenarioEditor
from replaykit._suite.scenario import ToolSetting
from replaykit._suite.scenario_file import ScenarioFile
from replaykit.criteria._calls import CallsAny
from replaykit.criteria._criterion import Criterion, keys_of
from replaykit.criteria._judged import Outcome

Path = tuple[str | int, ...]
Widget = Literal["line", "text", "lines", "choice"]

_NUMBER_OR_FLAG = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?|true|false")
_LONGEST_LINE = 70
_NEW = "-"
"""The step, in a path, that stands for an item or an entry which is not there yet."""
_BLANK = object()


@attrs.frozen
class Slot:
    """One input of a form, which holds one value of the criterion's table as text."""

    path: Path
    label: str
    """Empty if it is its field's whole value."""
    text: str
    widget: Widget
    """`lines` holds a list, with an item on each line."""
    choices: tuple[str, ...] = ()

    @property
    def pointer(self) -> str:
        return "".join(f"/{str(s).replace('~', '~0').replace('/', '~1')}" for s in self.path)

    @property
    def is_new_entry(self) -> bool:
        """Whether it holds the name or the value of an entry that is to be added to a table."""
        return _NEW in self.path[1:2] and len(self.path) == 3


@attrs.frozen
class Field:
    """One key of the criterion, with its help text and its inputs."""

    name: str
    help: str
    is_given: bool
    """Whether it has a value, or must get one."""
    slots: tuple[Slot, ...]


@attrs.frozen
class Form:
    """The form for one criterion, whose values so far are in `table`."""

    cls: type[Criterion]
    table: dict[str, Any]

    @classmethod
    def of(cls, criterion: Criterion) -> "Form":
        return cls(type(criterion), criterion.to_dict())

    @classmethod
    def blank(cls, kind: str) -> "Form":
        """Return the empty form for a kind of criterion."""
        forms = {form.kind: form for form in blank_forms()}
        if kind not in forms:
            raise UsageError(
                f"No check of the kind {kind!r} can be added. {suggestion(kind, forms)}"
            )
        return forms[kind]

    @property
    def kind(self) -> str:
        return self.cls.kind

    @property
    def help(self) -> str:
        return _plain(inspect.getdoc(self.cls) or "")

    @property
    def fields(self) -> list[Field]:
        fields = []
        for each in keys_of(self.cls):
            is_given = each.name in self.table or each.default is attrs.NOTHING
            slots = tuple(_field_slots(each, self.table.get(each.name)))
            fields.append(Field(each.name, _plain(each.metadata.get("help", "")), is_given, slots))
        return fields

    def filled(self, texts: Mapping[str, str]) -> Criterion:
        """Return the criterion with these texts in those slots. The others stay as they are."""
        slots = {slot.pointer: slot for field in self.fields for slot in field.slots}
        for pointer in texts.keys() - slots.keys():
            raise UsageError(f"This check has no value {pointer!r}. {suggestion(pointer, slots)}")
        table = copy.deepcopy(self.table)
        for each in keys_of(self.cls):
            own = {slots[p]: text for p, text in texts.items() if slots[p].path[0] == each.name}
            _fill_field(table, each, own)
            if each.default is attrs.NOTHING and table.get(each.name, _BLANK) is _BLANK:
                raise UsageError(f"The field {each.name!r} is blank. Fill it in.")
        try:
            return Criterion.from_dict(rebuild(table, _without_blank_items))
        except UsageError as error:
            raise UsageError(f"That check cannot be saved: {str(error).rstrip('.')}.") from None


def blank_forms() -> list[Form]:
    """Return a form for each kind that needs only texts and numbers, dry-only kinds last."""
    forms = []
    for kind, cls in sorted(Criterion._kinds.items(), key=lambda item: (item[1].dry_only, item[0])):
        required = [each for each in keys_of(cls) if each.default is attrs.NOTHING]
        if all({str, int, float, bool} & set(hint_parts(each.type)) for each in required):
            forms.append(Form(cls, {"kind": kind}))
    return forms


def _field_slots(field: "attrs.Attribute[Any]", value: Any) -> Iterator[Slot]:
    """Yield the inputs for one key, by its type, with a spare one where more can be added."""
    path, parts = (field.name,), hint_parts(field.type)
    if dict in parts:
        for key, item in (value or {}).items():
            yield from _slots((*path, key), item)
        yield Slot((*path, _NEW, "name"), "name", "", "line")
        yield Slot((*path, _NEW, "value"), "value", "", "line")
    elif Literal in parts or bool in parts:
        choices = ("false", "true") if bool in parts else [p for p in parts if isinstance(p, str)]
        chosen = field.default if value is None else value
        yield Slot(path, "", _as_text(chosen), "choice", tuple(choices))
    elif value is None:
        yield Slot(path, "", "", "lines" if tuple in parts or field.default == () else "line")
    else:
        yield from _slots(path, value)
        if field.default == () and not _fits_on_lines(value):
            yield Slot((*path, _NEW), "more", "", "lines")


def _slots(path: Path, value: Any) -> Iterator[Slot]:
    """Yield an input for each value inside *value*."""
    label = " › ".join(str(step + 1) if isinstance(step, int) else step for step in path[1:])
    if _fits_on_lines(value):
        yield Slot(path, label, "\n".join(map(_as_text, value)), "lines")
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key != "kind":  # That of a criterion inside.
                yield from _slots((*path, key), item)
    elif isinstance(value, bool):
        yield Slot(path, label, _as_text(value), "choice", ("false", "true"))
    else:
        text = _as_text(value)
        is_long = "\n" in text or len(text) > _LONGEST_LINE
        yield Slot(path, label, text, "text" if is_long else "line")


def _fits_on_lines(value: Any) -> bool:
    """Check whether a value is a list that can be typed with one item on each line."""
    if not isinstance(value, list):
        return False
    return not any(isinstance(item, dict | list) or "\n" in str(item) for item in value)


def _fill_field(
    table: dict[str, Any], field: "attrs.Attribute[Any]", texts: dict[Slot, str]
) -> None:
    """Put the texts of one key's slots into the table, marking those that are blank."""
    parts = hint_parts(field.type)
    only_texts = str in parts and dict not in parts
    entry = {slot.path[-1]: text.strip() for slot, text in texts.items() if slot.is_new_entry}
    for slot, text in texts.items():
        if slot.is_new_entry:
            continue
        *steps, last = slot.path
        holder: Any = table
        for step in steps:
            holder = holder[step]
        if last == _NEW and isinstance(holder, list):
            holder += _items(text, [], only_texts)
            continue
        old = holder[int(last)] if isinstance(holder, list) else holder.get(last)
        if not text.strip():
            holder[last] = _BLANK
        elif slot.widget == "lines":
            holder[last] = _items(text, old or [], only_texts)
        else:
            holder[last] = _value(text, only_texts or isinstance(old, str))
    if any(entry.values()):
        name, value = entry.get("name"), entry.get("value")
        if not name or not value:
            raise UsageError(f"A new entry in {field.name!r} needs both a name and a value.")
        table.setdefault(field.name, {})[name] = _value(value, only_texts)


def _items(text: str, old: list[Any], only_texts: bool) -> list[Any]:
    """Read an item from each line. A line that is unchanged keeps its old type."""
    known = {_as_text(item): item for item in old}
    lines = filter(str.strip, text.splitlines())
    return [known[line] if line in known else _value(line, only_texts) for line in lines]


def _value(text: str, is_text: bool) -> Any:
    """Read a text as a number or a flag if it spells one, unless it has to stay text."""
    text = text.strip()
    return json.loads(text) if not is_text and _NUMBER_OR_FLAG.fullmatch(text) else text


def _without_blank_items(value: Any) -> Any:
    """Drop the blank items of a list or a table. One that loses them all becomes blank itself."""
    if isinstance(value, dict) and value:
        return {key: item for key, item in value.items() if item is not _BLANK} or _BLANK
    if isinstance(value, list) and value:
        return [item for item in value if item is not _BLANK] or _BLANK
    return value


def _as_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _plain(docstring: str) -> str:
    """Return the first paragraph of a help text, without its markup."""
    return " ".join(docstring.partition("\n\n")[0].replace("`", "").split())


# A whole scenario as a form
#
# Each field has a name and a text. Only the fields that someone has changed are saved, so whatever
# the form does not show, and whatever someone else has changed meanwhile, stays as it is.

_FIELDS = {"text", "live", "mode", "user", "set", "tags", "expected_tools", "points", "tool"}
_FIELDS |= {"message", "payload", "use", "answer"}  # These have a key too, as in `use:refund`.
_ANSWERS = ("returns", "raises", "sequence")


def scenario_texts(file: ScenarioFile) -> dict[str, str]:
    """Return the text of each field of a scenario's form. A field that is left out is blank."""
    keys = file.keys
    _, outcome = _outcome_in(file)
    texts = {
        "text": file.stored_text,
        "live": "on" if keys.mode == "live" else "",
        "mode": "safe" if keys.mode == "live" else keys.mode or "",
        "user": keys.user or "",
        "set": keys.set,
        "tags": ", ".join(keys.tags),
        "expected_tools": ", ".join(keys.expected_tools),
        "points": "\n".join(outcome.points),
    }
    texts |= {f"message:{number}": text for number, text in enumerate(keys.message, 1)}
    texts |= {f"payload:{key}": _data_text(value) for key, value in keys.payload.items()}
    for tool, setting in keys.tools.items():
        answer = next((key for key in _ANSWERS if getattr(setting, key) is not None), "")
        texts[f"use:{tool}"] = setting.use or answer
        if answer in ("returns", "raises"):
            texts[f"answer:{tool}"] = _data_text(getattr(setting, answer))
    return texts


def fill_scenario(editor: ScenarioEditor, changed: Mapping[str, str]) -> None:
    """Put the changed fields of a scenario's form into its file, on top of a changed `text`."""
    if "text" in changed:
        editor.replace_text(changed["text"])
    old = editor.file.keys
    texts = scenario_texts(editor.file) | dict(changed)
    fields = {name.partition(":")[0] for name in changed}
    for field in fields - _FIELDS:
        raise UsageError(f"A scenario has no field {field!r}. {suggestion(field, _FIELDS)}")
    if fields & {"live", "mode"}:
        # A change of mode never turns live actions on, nor leaves them on.
        editor.set_keys(mode="live" if changed.get("live") else texts["mode"] or None)
    if "user" in fields:
        editor.set_keys(user=texts["user"] or None)
    if "tags" in fields:
        editor.set_keys(tags=_comma_separated(texts["tags"]) or None)
    if "message" in fields:
        messages = [text for text in _group(texts, "message").values() if text.strip()]
        editor.set_keys(message=messages[0] if len(messages) == 1 else messages or None)
    if "payload" in fields:
        editor.set_keys(payload=_changed_payload(old.payload, _group(changed, "payload")) or None)
    if fields & {"set", "expected_tools"}:
        editor.set_keys(set=texts["set"])
        _expect_tools(editor, _comma_separated(texts["expected_tools"]))
    if "points" in fields:
        _set_points(editor, [line.strip() for line in texts["points"].splitlines() if line.strip()])
    for tool in _group(changed, "use") | _group(changed, "answer"):
        # The form's spare row has no tool in its fields' names, and takes that from `tool`.
        name, use, answer = tool or texts.get("tool", "").strip(), f"use:{tool}", f"answer:{tool}"
        _use_tool(editor, name, texts.get(use, ""), texts.get(answer, ""))


def _group(texts: Mapping[str, str], field: str) -> dict[str, str]:
    """Return the fields that are named `field:KEY`, by their keys."""
    start = f"{field}:"
    return {name[len(start) :]: text for name, text in texts.items() if name.startswith(start)}


def _comma_separated(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _changed_payload(old: dict[str, Any], texts: Mapping[str, str]) -> dict[str, Any]:
    """Return a payload with these texts as values. A text stays one, and a blank one is removed."""
    new = old | {k: t if isinstance(old.get(k), str) else _data(t, None) for k, t in texts.items()}
    return {key: value for key, value in new.items() if key not in texts or texts[key].strip()}


def _expect_tools(editor: ScenarioEditor, tools: list[str]) -> None:
    """Set the expected tools. An edge scenario need not call those, so it gets a criterion too."""
    old = editor.file.keys.expected_tools
    criteria = [entry.criterion for entry in editor.file.entries]
    if old and CallsAny(tools=old) in criteria:
        editor.remove_criterion(criteria.index(CallsAny(tools=old)))
    editor.set_keys(expected_tools=tools or None)
    if tools and editor.file.keys.set == "edge":
        editor.add_criterion(CallsAny(tools=tuple(tools)))


def _outcome_in(file: ScenarioFile) -> tuple[int | None, Outcome]:
    """Return a file's outcome criterion with its number, or else a blank one with none."""
    for number, entry in enumerate(file.entries):
        if isinstance(entry.criterion, Outcome):
            return number, entry.criterion
    return None, Outcome()


def _set_points(editor: ScenarioEditor, points: list[str]) -> None:
    number, _ = _outcome_in(editor.file)
    if number is None:
        editor.add_criterion(Outcome(points=tuple(points)))
    else:
        editor.replace_criterion(number, Outcome(points=tuple(points)))


def _use_tool(editor: ScenarioEditor, tool: str, use: str, answer: str) -> None:
    """Fake a tool, exclude it, or let it be. A faked sequence can only be kept or replaced."""
    if not tool and use:
        raise UsageError("The other tool has no name. Fill it in.")
    if use in ("returns", "raises"):
        if not answer.strip():
            raise UsageError(f"The fake of {tool} is blank. Type what it should answer.")
        old = editor.file.keys.tools.get(tool, ToolSetting()).returns
        editor.set_tool_use(tool, **{use: _data(answer, old) if use == "returns" else answer})
    elif tool and use != "sequence":
        editor.set_tool_use(tool, **{"use": use} if use else {})


def _data_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _data(text: str, old: Any) -> Any:
    """Read a text as JSON if it is that, unless it replaces a text that only looked like JSON."""
    if not isinstance(old, str) or _data(old, None) == old:
        with suppress(ValueError):
            return json.loads(text)
    return text
