"""What a learner ended up knowing, drawn from the tables of its policy."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dumbbell.interface.policy import Policy
from dumbbell.learn.models.fuzzy import RULE_TERMS, RULES, TERMS, FuzzyRules
from dumbbell.learn.sender import ACTIONS
from dumbbell.measurements import Measurements
from dumbbell.native.records import Floats
from dumbbell.queues import deep_blue
from dumbbell.report.charts import MAX_DOTS, Line, Panel, heatmap, line_chart, sample
from dumbbell.report.page import Block, Table
from dumbbell.report.style import Chart, Palette, add_legend
from dumbbell.senders.qtcp_plus.design import CONDITIONS

MAX_SHOWN = 2  # flows of each sender, or links of each queue
MAX_TABLES = 8
MAX_SIDE = 512  # rows or columns of a table's picture
MAX_LISTED = 8
ACTION_COLORS = ("#2a6fdb", "#cc3366", "#d4a600")  # raise, lower, hold


def of_result(result: Measurements) -> list[Block]:
    owners = {"flow": result.details.flow_policies, "link": result.details.link_policies}
    return of_policies(
        (f"{kind} {index}: {policy.algorithm}", policy)
        for kind, policies in owners.items()
        for index, policy in policies.items()
    )


def of_policies(owned: Iterable[tuple[str, Policy]]) -> list[Block]:
    """The first few of each learner that differ."""
    blocks: list[Block] = []
    shown: defaultdict[str, set[str]] = defaultdict(set)
    left_out = 0
    for owner, policy in owned:
        kin = shown[policy.algorithm]
        if len(kin) == MAX_SHOWN:
            left_out += 1
        elif policy.digest not in kin:
            kin.add(policy.digest)
            blocks += of_policy(policy, owner)
    if left_out:
        blocks.append(f"{MAX_SHOWN} policies of each learner are drawn, and {left_out:,} are not.")
    return blocks


def of_policy(policy: Policy, owner: str) -> list[Block]:
    """`owner` goes into the charts' titles and names."""
    return VIEWS.get(policy.parts.model["name"] if policy.parts else "", _any_tables)(policy, owner)


def _prototypes(policy: Policy, owner: str) -> list[Block]:
    tables = policy.tables
    send, ack, rtt = (1e3 * tables["prototypes"] * tables["units"]).T
    trained = tables["values"].any(axis=1)
    best, hot = tables["values"].argmax(axis=1), tables["hot"].astype(bool)
    labels = [f"{step:+g}" if step else "hold" for step in tables["steps"].tolist()]
    rtt_label, ack_label = "RTT above the least (ms)", "Gap between ACKs (ms)"

    def scatter(axes: Axes, x: Floats, y: Floats) -> dict[str, Any]:
        def dots(chosen: NDArray[Any], **look: Any) -> Any:
            kept = sample(np.flatnonzero(chosen), MAX_DOTS)
            return axes.plot(x[kept], y[kept], "o", **look)[0]

        handles = {"never trained": dots(~trained & hot, color="#c9d0d8", markersize=2)}
        for action, (label, color) in enumerate(zip(labels, ACTION_COLORS, strict=True)):
            chosen = trained & (best == action)
            dots(chosen & ~hot, color=color, markersize=3.5, fillstyle="none", mew=0.6)
            handles[label] = dots(chosen & hot, color=color, mec="white", mew=0.4)
        return handles

    def draw(figure: Figure, palette: Palette) -> None:
        left, middle, right = figure.subplots(1, 3)
        add_legend(figure, scatter(left, rtt, ack))
        left.set(xlabel=rtt_label, ylabel=ack_label)
        scatter(middle, send, ack)
        middle.set(xlabel="Gap between sends (ms)", ylabel=ack_label)
        by_action = [rtt[trained & (best == action)] for action in range(len(labels))]
        right.hist(by_action, 12, stacked=True, color=ACTION_COLORS, rwidth=0.88)
        right.set(xlabel=rtt_label, ylabel="Trained prototypes")
        right.locator_params(axis="y", integer=True)

    caption = (
        f"Each dot is a prototype state, coloured by the window step that it values most. "
        f"{trained.sum():,} were trained; hollow ones lie in the cold zone."
    )
    return [Chart(f"learned-{owner}", f"Prototypes and their actions ({owner})", draw, caption)]


def _rules(policy: Policy, owner: str) -> list[Block]:
    weights, used = policy.tables["weights"], policy.tables["uses"] > 0
    hold = deep_blue.HOLD
    fired = np.flatnonzero(np.delete(used, hold, axis=1).any(axis=1))
    if not len(fired):
        return [f"No rule of {owner} has had a step to choose."]
    gains = np.where(used, weights - weights[:, hold, None], np.nan)[fired]
    choices = [
        (row, int(side[np.nanargmax(gains[row, side])]))
        for row, rule in enumerate(fired)
        for side in (np.arange(hold + 1), np.arange(hold + 1, weights.shape[1]))
        if used[rule, side[side != hold]].any()
    ]
    caption = (
        "Each step's value over that of holding; blue is better, and blank was never tried. "
        "Frames mark a rule's best on an idle link (a step down, or hold) and on overflow "
        f"(a step up). {len(fired)} of the {len(weights)} rules had a step to choose. "
        f"A rule's terms are for the {', '.join(deep_blue.INPUTS)}, in that order."
    )
    chart = heatmap(
        f"learned-{owner}",
        f"Rule table ({owner})",
        gains,
        [" · ".join(RULE_TERMS[rule]) for rule in fired],
        [f"{step:+g}" if step else "hold" for step in policy.tables["steps"].tolist()],
        x_label="Step in the drop probability",
        y_label="time · queue · probability",
        caption=caption,
        outlined=choices,
        limit=float(np.nanmax(np.abs(gains))) or 1.0,
    )
    return [chart]


def _prototype_labels(policy: Policy, signals: list[str]) -> list[str]:
    """When each prototype applies, in words."""
    names = {condition: name for name, condition in CONDITIONS.items()}
    indices = np.clip(policy.tables["signals"], 0, len(signals) - 1).astype(int)
    columns = indices, policy.tables["centres"], policy.tables["radii"]
    labels = []
    for row in zip(*(column.tolist() for column in columns), strict=True):
        conditions = [(signals[i], centre, radius) for i, centre, radius in zip(*row, strict=True)]
        words = [names.get(c) or "{} {:.2f} ± {:.2f}".format(*c) for c in conditions]
        labels.append(", ".join(word for word in words if word != "always") or "always")
    return labels


def _prototype_steps(policy: Policy, owner: str) -> list[Block]:
    assert policy.parts
    steps, action = policy.tables["steps"], ACTIONS.get(policy.parts.action)
    count = steps.shape[1] + policy.parts.model.get("estimates", 0)
    names = list(action.outputs) if action else [f"output {k}" for k in range(count)]
    outputs, estimates = names[: steps.shape[1]], names[steps.shape[1] :]
    labels = _prototype_labels(policy, [*policy.parts.signals, *estimates])
    captions = (
        "A row is a prototype. Each output is the sum of their steps, weighted by membership.",
        "Blue raises an output, and red lowers it.",
    )
    blocks: list[Block] = [
        heatmap(
            f"learned-{owner}-{half + 1}",
            f"Prototypes and their steps, {half + 1} of 2 ({owner})",
            steps[rows],
            [labels[row] for row in rows],
            [output.split("_")[0] for output in outputs],
            caption=captions[half],
            half=True,
            limit=float(np.abs(steps).max()) or 1.0,
        )
        for half, rows in enumerate(np.array_split(np.arange(len(steps)), 2))
    ]
    values = policy.tables.get("values", np.zeros(0))[: len(steps)]
    if values.any():
        gains = values[:, 1:] - values[:, :1]
        blocks.append(
            heatmap(
                f"learned-{owner}-on-line",
                f"Learned on line ({owner})",
                gains,
                labels,
                ["nudge down", "nudge up"],
                caption="Each nudge's value over that of none; blue is better.",
                half=True,
                limit=float(np.abs(gains).max()) or 1.0,
            )
        )
    return blocks


def _rule_banks(policy: Policy, owner: str) -> list[Block]:
    assert policy.parts
    model, signals = FuzzyRules(banks=policy.parts.model["banks"]), list(policy.parts.signals)
    steps = model.weights(policy.tables, signals).readout[:, 0].reshape(-1, RULES)
    banks = [[name.replace("_", " ") for name in bank] for bank in model.arranged(signals)]
    caption = (
        "A cell is a rule's share of ln(probability now / recent probability), and the banks add. "
        "Blue drops or marks more, and red less."
    )
    return [
        heatmap(
            f"learned-{owner}-{bank + 1}",
            f"Rule table, bank {bank + 1} of {len(steps)} ({owner})",
            steps[bank].reshape(len(TERMS), -1),
            TERMS,
            [" · ".join(terms[1:]) for terms in RULE_TERMS[: len(TERMS) ** 2]],
            x_label=" · ".join(others),
            y_label=first,
            caption="" if bank else caption,
            limit=float(np.abs(steps).max()) or 1.0,
        )
        for bank, (first, *others) in enumerate(banks)
    ]


def _any_tables(policy: Policy, owner: str) -> list[Block]:
    """For a learner that the report knows nothing about."""
    blocks: list[Block] = []
    rows = []
    for name, table in policy.tables.items():
        values = np.squeeze(table).astype(float)
        listed = ", ".join(f"{x:.4g}" for x in values.flat[:MAX_LISTED])
        rows.append((name, str(table.shape), listed + (", …" if table.size > MAX_LISTED else "")))
        if table.size <= MAX_LISTED or len(blocks) == MAX_TABLES:
            continue
        file, title = f"learned-{owner}-{name}", f"{name} ({owner})"
        if values.ndim == 1:
            panel = Panel("", [Line("", np.arange(len(values)), values)])
            blocks.append(line_chart(file, title, "Index", [panel], half=True))
            continue
        flat = values.reshape(-1, values.shape[-1])
        cut = f"The first {MAX_SIDE} rows and columns." if max(flat.shape) > MAX_SIDE else ""
        corner = flat[:MAX_SIDE, :MAX_SIDE]
        blocks.append(
            heatmap(
                file, title, corner, x_label="Last index", y_label="Row", caption=cut, half=True
            )
        )
    return [Table(["Table", "Shape", "Values"], rows, f"What {owner} learned"), *blocks]


VIEWS: dict[str, Callable[[Policy, str], list[Block]]] = {
    "kanerva_q_learning": _prototypes,
    "prototype_table": _prototype_steps,
    "estimator_and_table": _prototype_steps,
    "fuzzy_q_learning": _rules,
    "fuzzy_rules": _rule_banks,
}
