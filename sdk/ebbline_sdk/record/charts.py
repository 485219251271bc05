"""A record's part of a report."""

import numpy as np
from matplotlib.axes import Axes

from ebbline.units import format_duration
from ebbline_sdk.record.life import Course
from ebbline_sdk.record.review import Review
from ebbline_sdk.record.site import SiteReport
from ebbline_sdk.report import Chart, Section, Table, drawing, rate_unit, time_unit
from ebbline_sdk.report.drawing import PALETTE

MOST_POINTS = 700
_MOST_ROWS = 2_000
_BACKGROUND = "#c9ced6"


def record_sections(report: SiteReport) -> list[Section]:
    sections = [_section(review) for review in report.shown]
    if len(report.reviews) == 1:
        return sections
    return [Section("The site", report.answer, [report.summary(_MOST_ROWS)]), *sections]


def _section(review: Review) -> Section:
    content: list[Table | Chart] = [review.headline.table()] if review.headline else []
    days, columns = review.days
    if len(time_s := review.life.slots.time_s) > 1:
        content.append(_load(review, "Load against the target", time_s[0], time_s[-1]))
    if len(days) > 2 and len(time_s) > 1:
        worst = int(np.argmax(columns.get("simulated_over_target_s", columns["over_target_s"])))
        if len(day_s := time_s[review.calendar.places(time_s) == worst]) > 1:
            content.append(_load(review, f"The busiest day, {days[worst]}", day_s[0], day_s[-1]))
        content.append(_by_day(review))
    return Section(f"Cell: {review.cell}", review.answer, content + review.tables(_MOST_ROWS), review.notes)


def _load(review: Review, title: str, first_s: float, last_s: float) -> Chart:
    courses = [review.life.real, *review.simulations[:1]]
    step_s = max((last_s - first_s) / MOST_POINTS, review.life.step_s, *(c.step_s for c in courses[1:]))
    caption = f"Uploads lie on top of the background. Each step is the mean of {format_duration(step_s)}."
    with drawing(title, caption, rows=len(courses), sharex=True, sharey=True) as chart:
        for axes, course, colour in zip(chart.axes, courses, PALETTE, strict=False):
            _draw_load(axes, course, colour, (first_s, last_s), step_s, review.life.real.target_bps.max())
            axes.set_title(f"{course.name}, {'as recorded' if course is courses[0] else 'simulated'}")
        chart.axes[-1].set(
            xlabel=f"time since {review.calendar.when(first_s)} ({time_unit(last_s - first_s)[1]})",
            ylim=(0, None),
        )
        chart.legend()
    return chart


def _draw_load(
    axes: Axes, course: Course, colour: str, span_s: tuple[float, float], step_s: float, usual_bps: float
) -> None:
    """A step with no load in it is left blank."""
    inside = (course.time_s >= span_s[0]) & (course.time_s <= span_s[1])
    step = np.round((course.time_s[inside] - span_s[0]) / step_s).astype(np.int64)
    scale, unit = rate_unit(usual_bps)
    with np.errstate(invalid="ignore"):
        load, background, target = (
            np.bincount(step, rate_bps[inside]) / np.bincount(step) / scale
            for rate_bps in (course.load_bps, course.background_bps, course.target_bps)
        )
    times = np.arange(len(load)) * step_s / time_unit(span_s[1] - span_s[0])[0]
    background = np.minimum(background, load)
    axes.fill_between(times, 0, background, step="mid", color=_BACKGROUND, linewidth=0, label="background")
    axes.fill_between(
        times, background, load, step="mid", color=colour, linewidth=0, label=f"uploads, {course.name}"
    )
    axes.step(times, target, where="mid", color="#1a1a1a", linestyle="--", linewidth=1, label="target")
    axes.set(ylabel=f"load ({unit})")
    axes.margins(x=0)


def _by_day(review: Review) -> Chart:
    days, columns = review.days
    figures = [("over_target_s", 60, "minutes over the target")]
    if any(columns[key].any() for key in ("late", "simulated_late") if key in columns):
        figures.append(("late", 1, "uploads late"))
    with drawing("Day by day", rows=len(figures), sharex=True) as chart:
        for axes, (key, scale, label) in zip(chart.axes, figures, strict=True):
            sides = {key: "Ebbline, as recorded", f"simulated_{key}": "no control, simulated"}
            for place, (column, name) in enumerate(sides.items()):
                if column in columns:
                    centres = np.arange(len(days)) + 0.4 * place - 0.2
                    axes.bar(centres, columns[column] / scale, 0.4, color=PALETTE[place], label=name)
            axes.set(ylabel=label, ylim=(0, max(1.0, axes.get_ylim()[1])))
            axes.grid(False, axis="x")
        every = -(-len(days) // 8)
        chart.axes[-1].set_xticks(range(0, len(days), every), days[::every])
        chart.legend()
    return chart
