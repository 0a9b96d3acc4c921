"""GBNF, regular expressions and tool calls, with Python's re and jsonschema as the oracles."""

import itertools
import json
import re
import unittest

from walks import WalkCase

REGEXES = [
    r"(a|ab)*b?",
    r"a{2,3}|b{2,}|",
    r"^a$|^(b|1)+?$",
    r"(?:a|b)(?=1).*",
    r"(?!ab)[^b]\w{,2}",
    r"(?P<x>[\d-]\x61)*",
    r"(a*b*)*1",
    r"[^a]{0,40}",
    r".{2,3}",
    r"1?[^b!]{1,20}(!a)?",
]

# As an editor on Windows saves it.
GBNF = (
    '\ufeff# A list.\r\nroot ::= item ("," 1st-space item){0,2} true # comment\r\n'
    'item ::= (\r\n  "\\x41BC" |\r\n  [^\\x00-\\x7F\\]] |\r\n  "#" . )\r\n1st-space ::= | " "\r\ntrue ::= "!"+?\r\n'
)
GBNF_AS_REGEX = r"(?s)(ABC|[^\x00-\x7F]|#.)(, ?(ABC|[^\x00-\x7F]|#.)){0,2}!*"

PARAMETERS = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "short": {"type": "string", "minLength": 2, "maxLength": 9},
        "filled": {"type": "string", "minLength": 1},
        "code": {"type": "string", "pattern": r"^\w.$"},
        "count": {"type": "integer", "minimum": 3},
        "either": {"anyOf": [{"type": "integer", "maximum": 0}, {"type": "string"}]},
        "maybe": {"type": ["string", "null"]},
        "unit": {"enum": ["°C", "12", 7]},
        "list": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
        "any": {},
    },
    "required": ["count"],
    "additionalProperties": False,
}
STRICT = {"type": "function", "function": {"name": "f", "strict": True, "parameters": PARAMETERS}}
LOOSE = {"name": "g", "parameters": {"type": "object", "properties": {"n": {"const": 1}}, "required": ["n"]}}
TAGS = [
    "<tool_call>",
    "</tool_call>",
    "<function=g>",
    "</function>",
    "<parameter=n>\n",
    "\n</parameter>\n",
    "null",
    "12",
]


def call(xml, name, **arguments):
    if not xml:
        return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"
    values = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{values}</function>\n</tool_call>"


class Notations(WalkCase):
    def test_regexes(self):
        texts = ["".join(text) for size in range(5) for text in itertools.product("ab1", repeat=size)]
        for regex in REGEXES:
            with self.subTest(regex=regex):
                self.assert_writes({text: bool(re.fullmatch(regex, text)) for text in texts}, regex=regex)
                for walk in self.walks(regex=regex):
                    self.assertTrue(re.fullmatch(regex, walk["raw"]), walk)

    def test_gbnf(self):
        texts = ["ABC", "é, #\n,ABC!!", "ABC,ABC,ABC,ABC", "A", "", "#"]
        self.assert_writes({text: bool(re.fullmatch(GBNF_AS_REGEX, text)) for text in texts}, gbnf=GBNF)
        for walk in self.walks(gbnf=GBNF):
            self.assertTrue(re.fullmatch(GBNF_AS_REGEX, walk["raw"]), walk)
        self.assert_writes({"(()())": True, "(()": False}, gbnf='root ::= root "(" root ")" | ""')
        self.assert_writes({"(a)": True, "": False}, gbnf='root ::= "(" root ")" | [^()]')

    def test_counts_are_exact(self):
        char = r'char ::= [^"\\] | [\\] (["n] | "u" [0-9a-f]{4})'
        for rule, least, most, before, unit, after in [
            (rf'"\"" char{{2,900}} "\"" " "? {char}', 2, 900, '"', "\\u00e9", '" '),
            (rf'"\"" rest rest ::= char rest | char "\"" {char}', 1, None, '"', "\\n", '"'),
            (r"[^\n]{3,500}", 3, 500, "", "中", ""),
            ('("a" | "(" root ")"){65,200}', 65, 200, "", "a", ""),
            ('"a"{0,4200}', 0, 4200, "", "a", ""),
            ('"a"{130,}', 130, None, "", "a", ""),
        ]:
            counts = {max(least - 1, 0), least, 64, 127, 128, 129, *((most - 64, most, most + 1) if most else ())}
            expected = {before + unit * n + after: least <= n <= (most or n) for n in counts}
            with self.subTest(rule=rule):
                self.assert_writes(expected, gbnf=f"root ::= {rule}")

    def test_the_parse_has_bounded_memory(self):
        names = [f"r{i}" for i in range(1000)]
        rules = "".join(f'{name} ::= "中" {name} "!" | "?"\n' for name in names)
        self.assert_refused("takes 128 MiB", gbnf=f"root ::= {' | '.join(names)}\n{rules}", texts=["中" * 2000])

    def test_faults_are_located(self):
        for gbnf, message in [
            ('root ::= "a"\nb ::= "é" )', "line 2, column 11"),
            ("root ::= other", "no rule named other"),
            ('start ::= "a"', "no rule named root"),
            ('root ::= "a" root', "never ends"),
            ("root ::= <think>", "tokens are not supported"),
            ('root ::= Regex("a")', "no rule named Regex"),
            ("root ::= " + "(" * 100, "deeper than 64"),
            ("root ::= " + '"a"{0,64}' * 4000, "limit of 500000 states"),
            ("root ::= " + "root? " * 5000, "limit of 500000 states"),
            ('root ::= "a"{99999999999}', "limit of 1000000"),
        ]:
            self.assert_refused(message, gbnf=gbnf)
        self.assert_refused("matches no text", regex="a$b")
        self.assert_refused("only one of", regex="a", schema={})


class Tools(WalkCase):
    def calls_of(self, walk):
        for name, arguments in walk["calls"]:
            self.assert_valid(arguments, {"f": PARAMETERS, "g": {"type": "object"}}[name])
        return [name for name, _ in walk["calls"]]

    def test_a_required_call_is_read_back_valid_and_alone(self):
        for xml in (False, True):
            for walk in self.walks(tools=[STRICT, LOOSE], required=True, xml=xml, lures=TAGS):
                self.assertEqual((bool(self.calls_of(walk)), walk["text"]), (True, ""), walk)
            for walk in self.walks(tools=[STRICT, LOOSE], name="f", parallel=False, xml=xml, lures=TAGS):
                self.assertEqual(self.calls_of(walk), ["f"], walk)

    def test_a_call_that_begins_is_valid(self):
        for xml in (False, True):
            walks = self.walks(
                tools=[STRICT, LOOSE], xml=xml, lures=["<tool_call>", call(xml, "f", count=3)[:30]] * 10 + TAGS
            )
            self.assertIn("f", [name for walk in walks for name in self.calls_of(walk)])
            self.assertEqual([walk for walk in walks if "<tool_call>" in walk["text"]], [])

    def test_what_each_choice_allows(self):
        for xml in (False, True):
            good = call(xml, "f", text='<a>\n"b"</param>', short="a\nb", filled="<p>", count=3, maybe="no")
            texts = [good, f"{good}\n{call(xml, 'g', n=1)}", call(xml, "g", n=2), f"So. {good}", "a < b", "[1]"]
            never = [call(xml, "f", count=2), call(xml, "f"), call(xml, "h"), "<tool_call>"]
            for options, expected in [
                ({}, "yyyyyy"),
                ({"parallel": False}, "y-yyyy"),
                ({"required": True}, "yy----"),
                ({"name": "f"}, "y-----"),
                ({"schema": {"type": "array"}}, "yyy--y"),
            ]:
                with self.subTest(xml=xml, **options):
                    allowed = {text: mark == "y" for text, mark in zip(texts, expected, strict=True)}
                    self.assert_writes(allowed | dict.fromkeys(never, False), tools=[STRICT, LOOSE], xml=xml, **options)

    def test_refusals(self):
        self.assert_refused("no tool is named h", tools=[STRICT], name="h")
        self.assert_refused("two tools are named f", tools=[STRICT, STRICT])
        self.assert_refused("there are no tools", required=True)
        unusual = {"name": "u", "parameters": {"properties": {"a>": {"if": {}}}}}
        self.assert_refused("the parameters of u: #/properties/a>/if cannot", tools=[unusual], required=True)
        self.assert_refused("no XML tag can name", tools=[unusual], required=True, xml=True)
        self.assertNotIn("error", self.ask(tools=[unusual, STRICT]))


if __name__ == "__main__":
    unittest.main()
