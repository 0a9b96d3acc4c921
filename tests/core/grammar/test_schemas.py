"""Whatever a schema's masks let a model write is valid, by jsonschema and by pydantic; and valid answers pass."""

import datetime
import enum
import ipaddress
import json
import random
import unittest
import uuid
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
from pydantic import BaseModel, Field
from walks import WALKS, WalkCase


class Colour(enum.Enum):
    RED = "red"
    QUOTED = 'a "b"\n'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    friend: "Pet | None" = None


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


class Tree(BaseModel):
    """Annotations bind nothing."""

    label: str = Field(min_length=2, max_length=5, examples=["far too long"], title="not", description="$ref")
    children: list["Tree"] = Field(default=[], max_length=2)


class Order(BaseModel):
    名前: str
    colour: Colour
    pets: list[Pet] = Field(min_length=1, max_length=3)
    point: tuple[int, float, bool]
    code: str = Field(pattern=r"^[a-z]+(-[a-z]+)*$", min_length=3, max_length=12)
    share: float = Field(gt=0, lt=1)
    even: int = Field(multiple_of=2, gt=-7, le=120)
    counts: dict[Colour, pydantic.PositiveInt]
    by_code: dict[Annotated[str, Field(pattern="^[A-Z]{2}$")], int | None]
    shades: set[Colour]
    note: str | None = None
    extra: Any = None


class Formats(BaseModel):
    at: datetime.datetime
    day: datetime.date
    time: datetime.time
    span: datetime.timedelta
    id: uuid.UUID
    id4: pydantic.UUID4
    four: ipaddress.IPv4Address
    six: ipaddress.IPv6Address
    secret: pydantic.SecretStr


class Link(BaseModel):
    url: pydantic.HttpUrl


def string(**keywords):
    return {"type": "string", **keywords}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


INTEGER = {"type": "integer"}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"

# Each schema, with values on both sides of it. The oracle says which.
CASES = [
    ({}, [None, "a\x01", -1.5e-30, [[], {}], {"a": {"b": [1]}}]),
    ({"type": "object"}, [{}, {"": 1, "é": "\\"}, [], 1]),
    ({"type": ["integer", "null"]}, [0, -12, 2**63, None, 1.5, "1"]),
    (string(minLength=2, maxLength=3), ["a", "ab", "中中中", "中中中中", "\n\n\n", "\n\n\n\n", 'a"\\', "😀", "😀😀"]),
    (string(minLength=1), ["", "\n", "a" * 300]),
    (string(maxLength=0), ["", "a"]),
    (string(maxLength=200), ["a\n" * 100, "a\n" * 100 + "a"]),
    (string(pattern="^https?://"), ["http://a b", "ftp://", "xhttp://"]),
    (string(pattern=r"\d{2}"), ["a12b", "1a2", '"12"']),
    (string(pattern=r'^["\\\n]+$|^x$'), ['"\\\n', "x", "xx", '"x']),
    (string(pattern=r"^[^\w\s]{1,3}\S$"), ["!?é", "a!", "é!", "! "]),
    (string(pattern=r"^(?=.*\d)(?!.*b)[a-c\d]+$", maxLength=6), ["a1", "ab1", "aa", "aaaaaa1"]),
    (string(pattern=r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,2}|(?=[\d.]{1,4}0*$)\d{0,2}\.\d?0*$)$"), ["-1.50", ".", "1.25"]),
    (string(pattern="^.{1,300}$", maxLength=4), ['a"\\b', "abcde", "a\nb"]),
    (string(format="date"), ["2024-02-29", "2023-02-29", "1900-02-29", "2000-02-29", "2021-04-31", "2021-12-31"]),
    (string(format="email", maxLength=255), ["Firstname.lastname+tag@mail.a-longer-name.co.uk", "nobody"]),
    (string(format="email", maxLength=20), ["abcdefgh@example.org", "abcdefghi@example.org"]),
    (string(format="uri", maxLength=64), ["https://www.163.com/a#b", "https://a.org/" + "b" * 51]),
    (string(pattern=r"\S", maxLength=500), ["  a" * 166, " ", "a" * 501]),
    (string(pattern=r"^\D+$"), ["中é😀", "a1", "٣"]),
    (string(pattern=".{1,500}"), ["a" * 600, "\n"]),
    (string(format="nanoid", pattern="^[a-z]{3}$"), ["abc", "ab"]),
    (
        {"items": {"enum": [1, 1.0, "a", 12]}, "uniqueItems": True, "minItems": 1},
        [[], [12, "a", 1], [1, 12, 1], [1, 1.0]],
    ),
    ({"items": {"enum": list(range(40))}, "uniqueItems": True, "maxItems": 2}, [[39, 3], [3, 3], [1, 2, 3]]),
    (
        record(["ab"], ab=string()) | {"additionalProperties": INTEGER},
        [{"ab": "", "a": 1, "abc": 2, "中 文": 3}, {"ab": 1}],
    ),
    (record(a={"anyOf": [{"not": {}}, INTEGER]}) | {"propertyNames": {"enum": ["a"]}}, [{"a": 1}, {"a": None}]),
    (string(format="ipv6"), ["::", "::1", "fe80::1:2", "1::2::3", "1:2:3:4:5:6:7:8", "1:2:3:4:5:6:7"]),
    ({"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.10000000000000003}, [0.1, 0.10000000000000002]),
    ({"type": "number", "exclusiveMaximum": 0}, [0, -0.0, -0.001, 1]),
    ({"type": "number", "minimum": -1.7e308, "maximum": 1e300}, [-5, 12.25]),
    ({"type": "integer", "minimum": 2**63 - 3, "exclusiveMaximum": 2**63 - 1}, [2**63 - 2, 2**63 - 1]),
    ({"type": "number", "multipleOf": 0.5, "maximum": 3}, [2.5, -1.5, 3.5, 0.2]),
    ({"type": "integer", "multipleOf": 2.5}, [5, 4, -15]),
    ({"enum": [1, 7, 2.5, "a", "abc", None, [1], {"b": 2}], "maximum": 5, "minLength": 2}, [1, 7, "a", "abc", [1]]),
    ({"type": "string", "enum": ["a", 1], "const": "a"}, ["a", 1]),
    ({"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3}, [[1] * n for n in range(5)]),
    ({"items": {"const": 1}, "minItems": 130, "maxItems": 140}, [[1] * n for n in (129, 130, 140, 141)]),
    ({"prefixItems": [INTEGER, string()], "items": False}, [[], [1], [1, "a"], [1, "a", 2], ["a"]]),
    ({"$schema": DRAFT_7, "items": [INTEGER], "additionalItems": {"type": "null"}}, [[1, None], [1, 1]]),
    (record(["b"], a=INTEGER, b=INTEGER, c=False), [{"b": 1}, {"a": 1, "b": 2}, {"a": 1}, {"b": 1, "c": 1}]),
    (record(["x"], a=INTEGER) | {"additionalProperties": string()}, [{"x": "a"}, {"x": 1}, {"a": 1}]),
    (record(a=INTEGER, b=INTEGER) | {"minProperties": 1}, [{}, {"a": 1}, {"b": 1}]),
    (record(**{"not": INTEGER, '"\\\0': INTEGER}), [{"not": 1, '"\\\0': 2}]),
    (record(ab={}) | {"patternProperties": {"b$": INTEGER}}, [{"ab": 1}, {"ab": None}]),
    (
        {"type": "object", "propertyNames": {"maxLength": 1}, "minProperties": 1, "maxProperties": 2},
        [{}, {"a": 1}, {"ab": 1}, {"a": 1, "b": 2, "c": 3}],
    ),
    ({"allOf": [record(["a"], a=INTEGER), record(["b"], a={"minimum": 5})]}, [{"a": 5, "b": 1}, {"a": 4, "b": 1}]),
    ({"allOf": [record(a={}) | {"additionalProperties": False}, record(b={})]}, [{"a": 1}, {"b": 1}]),
    ({"$ref": "#/$defs/a~1b%20c", "maximum": 3, "$defs": {"a/b c": INTEGER | {"minimum": 2}}}, [1, 2, 3, 4]),
    ({"anyOf": [string(), INTEGER], "maxLength": 1, "minimum": 0}, ["a", "ab", 0, -1]),
    (record(a=INTEGER, b=INTEGER) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{}, {"b": 1}]),
    ({"oneOf": [string(), {"const": 1}, {"enum": [2, True]}]}, ["", 1, 2, True, 3]),
    ({"type": "array", "items": {"$ref": "#"}, "x-unknown": 1, "$defs": {"unused": {"not": {}}}}, [[[[]], []], [1]]),
]

REFUSALS = [
    (record(a={"type": "array", "uniqueItems": True}), "#/properties/a/uniqueItems cannot be enforced"),
    ({"items": {"enum": list(range(11))}, "uniqueItems": True}, "at most 1024 sets"),
    (record(a={}) | {"propertyNames": {"const": "b"}}, "#/propertyNames cannot"),
    (string(pattern=r"^\S.*\S$", maxLength=500), "drop its lengths"),
    *(
        ({key: INTEGER}, f"#/{key} cannot")
        for key in ("not", "if", "contains", "dependentRequired", "unevaluatedItems")
    ),
    ({"oneOf": [INTEGER, {"type": "number"}]}, "#/oneOf cannot"),
    ({"oneOf": [{"const": [1]}, {"const": [1.0]}]}, "#/oneOf cannot"),
    ({"oneOf": [record(k={"const": 1}), record(k={"const": 2})]}, "#/oneOf cannot"),
    ({"items": {"$ref": "other.json#/a"}}, "#/items/$ref must point into the schema"),
    ({"$ref": "#/$defs/none"}, "#/$ref points at nothing"),
    ({"anyOf": [{"$ref": "#"}]}, "refers to itself"),
    (record(["a"], a={"$ref": "#"}), "never ends"),
    (string(format="colour"), '#/format cannot be enforced for "colour"'),
    *(
        (string(pattern=bad), "#/pattern cannot")
        for bad in (r"(a)\1", r"\bx", r"\p{L}", "(?i)a", "(?<=a)b", "(", "a**")
    ),
    (string(minLength=-1), "#/minLength must be a count"),
    ({"type": "text"}, "#/type must be"),
    ({"exclusiveMinimum": True}, "#/exclusiveMinimum must be a number"),
    ({"properties": {"a": 1}}, "#/properties/a must be a schema"),
    ({"type": "integer", "multipleOf": 1001}, "#/multipleOf can be enforced only"),
    ({"type": "object", "minProperties": 2}, "minProperties"),
    (record(a={}, b={}) | {"maxProperties": 1}, "maxProperties"),
    ({"enum": [[1]], "minItems": 2}, "#/minItems cannot"),
    ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "allows no value"),
    (string(pattern="^a$", minLength=2), "allows no value"),
    ('{"type": ', "not valid JSON"),
    (string(pattern="^[ab]*a[ab]{30}$"), "too many states"),
    ({"allOf": [{"anyOf": [{"minimum": i}, {"maximum": i}]} for i in range(30)]}, "2048 alternatives"),
    ({"description": "a" * 2**20}, "the limit is 1 MiB"),
    ({"$defs": [{"items": {"$ref": f"#/$defs/{i + 1}"}} for i in range(200)], "$ref": "#/$defs/0"}, "100 levels"),
]


class Schemas(WalkCase):
    def check(self, schema, values):
        validator = jsonschema.validators.validator_for(schema)
        oracle = validator(schema, format_checker=validator.FORMAT_CHECKER)
        self.assert_writes({json.dumps(one, ensure_ascii=False): oracle.is_valid(one) for one in values}, schema=schema)
        for walk in self.walks(schema=schema):
            self.assert_valid(walk["text"], schema)

    def test_keywords(self):
        for schema, values in CASES:
            with self.subTest(schema=schema):
                self.check(schema, values)

    def test_random_bounds(self):
        rng = random.Random(1)
        for _ in range(WALKS):
            low, high = sorted(round(rng.uniform(-1, 1) * 10 ** rng.randrange(4), rng.randrange(3)) for _ in "ab")
            lower, upper = rng.choice(["minimum", "exclusiveMinimum"]), rng.choice(["maximum", "exclusiveMaximum"])
            schema = {"type": rng.choice(["integer", "number"]), lower: low, upper: high + 2}
            values = [round(edge + step, 3) for edge in (low, high + 2, 0) for step in (-1, -0.001, 0, 0.001, 1)]
            with self.subTest(schema=schema):
                self.check(schema, [int(x) if x == int(x) else x for x in values] + [int(x) for x in values])

    def test_pydantic_reads_every_answer(self):
        for model in (Tree, Order, Formats, Link):
            with self.subTest(model=model.__name__):
                schema = model.model_json_schema()
                for walk in self.walks(schema=schema):
                    self.assert_valid(walk["text"], schema)
                    model.model_validate_json(walk["text"])

    def test_urls(self):
        texts = {"https://example.org:80/a?b=" + "c" * 1900: True, "https://example.org/" + "c" * 2070: False}
        texts |= {"http://host1:44300?Caf%C3%A9#Top": True, "http://a/%zz": False, "http://a/#b#c": False}
        self.assert_writes({json.dumps({"url": url}): ok for url, ok in texts.items()}, schema=Link.model_json_schema())
        others = ["s3://Bucket/key", "file:///tmp/a%20b", "mailto:a@example.org"]
        self.assert_writes({json.dumps(uri): True for uri in others}, schema=string(format="uri"))

    def test_another_property_never_repeats_a_listed_key(self):
        schema = record(ab=INTEGER) | {"additionalProperties": True}
        self.assert_writes({'{"ab": 1, "ab": ""}': False, '{"ab": 1, "b": ""}': True}, schema=schema)

    def test_spacing_is_fixed(self):
        texts = {'{"a": [1, 2]}': True, '{"a":[1,2]}': False, '{ "a": [1, 2]}': False, '{"a": [1, 2]}\n': False}
        self.assert_writes(texts, schema=record(a={}))

    def test_refusals_name_the_keyword(self):
        for schema, message in REFUSALS:
            with self.subTest(message=message):
                self.assert_refused(message, schema=schema)


if __name__ == "__main__":
    unittest.main()
