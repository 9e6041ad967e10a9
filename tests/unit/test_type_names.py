"""Two C++ types of one name break the one-definition rule. Neither the compiler nor the linker says
so, and one type may then be destroyed by the other's code."""

import re
from collections import defaultdict

from support.program import ROOT

LINE = re.compile(
    r"^namespace ?(?P<opens>[\w:]*) \{$|^(?P<closes>\}  // namespace)"
    r"|^(?:struct|class|enum(?: class)?) (?:alignas\(\d+\) )?(?P<type>\w+)\b[^;:]*(?:: [^;]*)?\{",
    re.MULTILINE,
)


def test_no_two_types_share_a_name():
    places = defaultdict(list)
    for path in [*ROOT.glob("src/**/*.[ch]*"), *ROOT.glob("tests/**/*.cc")]:
        namespaces = []
        for match in LINE.finditer(path.read_text()):
            if match["closes"]:
                namespaces.pop()
            elif not match["type"]:
                namespaces.append(match["opens"])
            elif all(namespaces):
                places["::".join([*namespaces, match["type"]])].append(path.name)
    assert places["stepscope::Trace"] == ["trace.h"]
    assert {name: files for name, files in places.items() if len(files) > 1} == {}
