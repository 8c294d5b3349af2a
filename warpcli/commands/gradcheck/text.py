"""The report as people read it: a table for each section, then what went wrong, then the verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

from warpcli.commands.gradcheck.report import Finding, Problem, Report, ReportRow, Scope, Section
from warpcli.commands.gradcheck.sampling import adjoint, exactness
from warpcli.commands.gradcheck.sampling.slopes import FLAT_SIDE, OTHER_VALUES
from warpcli.geometry.grid import size_text

_COLUMNS = ("region", "result", "probes", "kinks", "informative", "worst at", "of", "expected", "found")
_ALIGNMENT = "<<>>><<>>"
_WARNINGS = {
    FLAT_SIDE: "the slope on the border is the flat side's 0, so a fit gets no gradient there",
    "exact identity": "the identity grid does not return the pixels bit for bit",
    "spread of inf and NaN": "an inf or NaN pixel spoils positions that give it no weight",
    "loss of inf and NaN": "an inf or NaN pixel is hidden from positions that read it",
}


def render(report: Report) -> str:
    lines = []
    for section in report.sections:
        title = f"{section.op}: {section.input}, {extent(section)}"
        notes = [f"  Note: {note}" for note in section.notes]
        lines += [title, *notes, *(_table(section.rows) or ["  Nothing ran."]), *_failures(section), ""]
    if remarks := [*_warnings(report), *_unsupported(report)]:
        lines += [*remarks, ""]
    return "\n".join([*lines, _verdict(report)])


def extent(section: Section) -> str:
    crop = f" crop from {_point(section.crop)}" if section.crop else ""
    channels = f", {section.channels} channels" if section.channels > 1 else ""
    return f"{size_text(section.size)}{crop}{channels}"


def _table(rows: Sequence[ReportRow]) -> list[str]:
    cells = [_COLUMNS]
    for row in rows:
        assert row.worst
        worst = (_point(row.worst.at), row.worst.quantity, *_numbers(row.worst))
        result = "FAILED" if row.result == "failed" else row.result
        cells.append((row.name, result, str(row.probes), str(row.kinks), str(row.informative), *worst))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    template = "  ".join(f"{{:{side}{width}}}" for side, width in zip(_ALIGNMENT, widths, strict=True))
    return ["  " + template.format(*line) for line in cells] if rows else []


def _failures(section: Section) -> Iterator[str]:
    for row in section.rows:
        if row.result == "failed":
            failed = [problem for problem in row.problems if problem.result == "failed"]
            problem = next(each for each in failed if each.worst == row.worst)
            regions = dict.fromkeys(each.worst.region for each in failed if each.worst.region != row.name)
            where = f"{row.name} ({', '.join(regions)})" if regions else row.name
            checks = ", ".join(dict.fromkeys(each.worst.check.partition(",")[0] for each in [problem, *failed]))
            yield f"  FAILED {where}: {checks}"
            yield from _details(section, row, problem, failed)


def _warnings(report: Report) -> Iterator[str]:
    rows_by_check: dict[str, dict[str, None]] = {}
    for row in (row for section in report.sections for row in section.rows):
        for problem in row.problems:
            if problem.result == "warning":
                rows_by_check.setdefault(problem.worst.check, {})[row.name] = None
    for check, rows in rows_by_check.items():
        yield f"Warning ({', '.join(rows)}):\n  {_WARNINGS.get(check, f'there is no {check}')}"


def _details(section: Section, row: ReportRow, problem: Problem, alike: Sequence[Problem]) -> Iterator[str]:
    if only := _only([each.under for each in alike], section.covered):
        yield f"    only with {only}"
    worst = problem.worst
    expected, found = _numbers(problem.worst)
    place = f" at {_point(worst.at)}" if worst.at else ""
    if worst.at and row.name in (adjoint.ROW, exactness.NON_FINITE):
        place += f" of a {size_text(tuple(map(min, adjoint.PATTERN_SIZE, section.size)))} test pattern"
    conditions = ", ".join(_condition(name, value) for name, value in worst.conditions.items())
    yield f"    {worst.quantity}{place} is {found}, not {expected} ({conditions})"
    if worst.check == OTHER_VALUES:
        yield "    its values are not grid_sample's, so the slopes expected of it may be wrong too"


def _unsupported(report: Report) -> Iterator[str]:
    heading = "FAILED" if report.impl == "warp" else "Unsupported"
    entries: dict[str, None] = {}
    for section in report.sections:
        for each in section.unsupported:
            what = f"{section.op}'s {each.stage}"
            if only := _only([each.under], section.covered):
                what += f" with {only}"
            entries[f"{heading}: {what}\n  {each.reason}"] = None
    yield from entries


def _only(happened: Sequence[Scope], covered: Scope) -> str:
    """The conditions that narrow something down: those under which it did not always happen."""
    some: Scope = {}
    for scope in happened:
        for name, values in scope.items():
            some[name] = list(dict.fromkeys(some.get(name, []) + values))
    narrowed = [name for name in some if set(covered.get(name, ())) - set(some[name])]
    return "; ".join(" or ".join(_condition(name, value) for value in some[name]) for name in narrowed)


def _condition(name: str, value: Any) -> str:
    return f"{name}={value}" if isinstance(value, bool) else str(value)


def _verdict(report: Report) -> str:
    rows = [row for section in report.sections for row in section.rows]
    backends = dict.fromkeys(name for section in report.sections for name in section.covered.get("backend", ()))
    checks = [check for section in report.sections for check in section.checks]
    order = 2 if any("second" in check for check in checks) else 1
    what = f"{report.impl}, up to order {order}, on {', '.join(backends)}, seed {report.seed}"
    if not report.passed:
        failed = dict.fromkeys(row.name for row in rows if row.result == "failed")
        return f"FAILED in {', '.join(failed) or 'a call that raised'}: {what}."
    remarks = []
    if any(section.unsupported for section in report.sections):
        remarks.append("What is unsupported was not checked.")
    if unchecked := sum(row.result == "unchecked" for row in rows):
        remarks.append(f"No derivative could be checked in {unchecked} of {len(rows)} rows.")
    if flat := sum(row.result == "uninformative" for row in rows):
        remarks.append(f"The image is flat in {flat} of {len(rows)} rows, which prove nothing.")
    passed = "Passed with warnings" if any(row.result == "warning" for row in rows) else "Passed"
    return " ".join([f"{passed}: {what}.", *remarks])


def _numbers(finding: Finding) -> tuple[str, str]:
    """What was expected and what was found, with enough digits to tell them apart if that is the point."""
    low, high, found = map(float, (*finding.expected, finding.found))
    is_wrong = not low - finding.tolerance <= found <= high + finding.tolerance
    low, high = (0.0 if abs(each) < finding.tolerance / 4 else each for each in (low, high))  # the judge's rounding
    for digits in range(4, 18):
        least, most, value = (f"{number:.{digits}g}" for number in (low, high, found))
        if not is_wrong or value not in (least, most) or value in ("nan", "inf", "-inf"):
            break
    is_one_number = least == most or high - low <= finding.tolerance
    expected = least if is_one_number else f"{least} to {most}"
    return expected, value


def _point(position: Sequence[Any]) -> str:
    return f"({', '.join(map(_coordinate, position))})" if len(position) else "everywhere"


def _coordinate(value: Any) -> str:
    """Short, but never so short that a point beside a pixel centre seems to lie on it."""
    texts = (f"{float(value):.{decimals}f}" for decimals in range(2, 18))
    text = next((each for each in texts if float(each) % 1 != 0 or float(each) == float(value)), str(value))
    return text.rstrip("0").rstrip(".") if "e" not in text else text
