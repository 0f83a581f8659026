"""One step of a desk: `begin_step`, then the lane's own step, then `end_step`.

A desk needs these calls only at its `next_event`, and can skip the steps in between.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, without_lowest
from tegva.jit.records import overwrite
from tegva.vocabulary import Report, Wake
from tegva.vocabulary.clock import NEVER, WINDOW_STEPS
from tegva.world.defender.memory import forget_expired, remember_alerts, remember_intrusion, remember_report
from tegva.world.desk.effects import apply_incident, come_back, end_attack
from tegva.world.desk.executor import complete, start
from tegva.world.desk.records import BufferFull, DeskContext, Phase, add_entry
from tegva.world.desk.tape import report_delay
from tegva.world.incidents.attacker import has_let_go
from tegva.world.published_clock import step_after_warm_up, steps_since
from tegva.world.rules import seconds, steps_covering

ALERT, TICK = Wake.ALERT.value, Wake.TICK.value


@inlined
def window_draws(context: DeskContext, window: int) -> Record:
    if window - context.desk.first_window >= len(context.window_draws):
        raise BufferFull("the tape of telemetry draws has run out")
    return context.window_draws[window - context.desk.first_window]


@inlined
def reporting_links(desk: Record, draws: Record) -> int:
    """Return the links that have a loss report or a backup report in this window, as a bit mask."""
    down = desk.lossy_links
    return desk.defender.backup_links | (draws.reports_if_down & down) | (draws.reports_if_up & ~down)


@inlined
def intruded_links(desk: Record, draws: Record) -> int:
    """Return the links that have an intrusion report in this window, as a bit mask."""
    present = desk.attacker.links
    return (draws.intrusions_if_present & present) | (draws.intrusions_if_absent & ~present)


@inlined
def attacker_returns(context: DeskContext, step: int) -> bool:
    """Return whether the attacker comes back at this step, which it can only at a window's close."""
    closes = step % WINDOW_STEPS == 0
    return closes and has_let_go(context.desk) and window_draws(context, step // WINDOW_STEPS - 1).attacker_returns


@inlined
def report_finding(desk: Record, link: int) -> int:
    return Report.BACKUP.value if has(desk.defender.backup_links, link) else Report.LOSS.value


@compiled
def _catch_up_on_reports(context: DeskContext, step: int) -> None:
    """Handle the link reports and intrusion reports of all windows that have closed by `step`.

    They can wait until an event, because they wake nobody and a link's state changes only at events.
    """
    desk = context.desk
    while (desk.next_window + 1) * WINDOW_STEPS <= step:
        window = desk.next_window
        draws, closed = window_draws(context, window), (window + 1) * WINDOW_STEPS
        links = reporting_links(desk, draws)
        while links:
            link = lowest(links)
            delay, finding = report_delay(draws, link), report_finding(desk, link)
            if seconds(closed, delay) <= seconds(step):
                remember_report(desk.defender.memory, context.rules, window, link, finding, delay)
            else:
                entry = add_entry(context, Phase.REPORT.value, closed, delay)
                entry.window, entry.link, entry.finding, entry.delay = window, link, finding, delay
            links = without_lowest(links)
        links = intruded_links(desk, draws)
        while links:
            link, delay = lowest(links), np.float64(draws.intrusion_delay[lowest(links)])
            if seconds(closed, delay) <= seconds(step):
                remember_intrusion(desk.defender.memory, context.rules, window, link, delay)
            else:
                entry = add_entry(context, Phase.INTRUSION_REPORT.value, closed, delay)
                entry.window, entry.link, entry.delay = window, link, delay
            links = without_lowest(links)
        desk.next_window += 1


@compiled
def begin_step(context: DeskContext, step: int) -> int:
    """Move the desk's clock to a step. Return the lane's new setting, or 0 if the setting has not changed."""
    desk = context.desk
    desk.defender.step, desk.defender.now, desk.wake = step, seconds(step), 0
    if context.rules.summed_clock:
        desk.defender.rate_window_steps = steps_since(step, context.rules.rate_window)
    if step == desk.onset_step:
        _catch_up_on_reports(context, step - 1)
        apply_incident(desk)
    if desk.setting == desk.sent_setting:
        return 0
    desk.sent_setting, desk.sent_step = desk.setting, step
    return desk.setting


@inlined
def post_alerts(desk: Record, rules: Record, step: int, stale: int, deviant: int) -> None:
    """Schedule the arrival of the alerts of the window that closed at this step. Both kinds are sets of channels."""
    desk.alert_window, desk.stale_alerts, desk.deviation_alerts = step // WINDOW_STEPS - 1, stale, deviant
    desk.alert_step = step + steps_covering(rules.alert_delay)
    desk.next_event = min(desk.next_event, desk.alert_step)


@inlined
def _earliest_entry(context: DeskContext) -> int:
    """Return the row of the agenda entry that is to be handled first."""
    first = 0
    for row in range(1, context.desk.agenda_size):
        entry, best = context.agenda[row], context.agenda[first]
        if (entry.step, entry.due, entry.phase, entry.submission) < (best.step, best.due, best.phase, best.submission):
            first = row
    return first


@compiled
def _work_through_agenda(context: DeskContext, step: int) -> int:
    """Handle every entry that is due by this step. Return the step of the next entry, or NEVER."""
    desk = context.desk
    while desk.agenda_size:
        row = _earliest_entry(context)
        entry = context.agenda[row]
        if entry.step > step:
            return entry.step
        if entry.phase == Phase.COMPLETE.value:
            complete(context, entry)
        elif entry.phase == Phase.START.value:
            start(context, entry)
        elif entry.phase == Phase.WAKE.value:
            desk.wake |= entry.wake_reason
        elif entry.phase == Phase.INTRUSION_REPORT.value:
            remember_intrusion(desk.defender.memory, context.rules, entry.window, entry.link, entry.delay)
        else:
            remember_report(desk.defender.memory, context.rules, entry.window, entry.link, entry.finding, entry.delay)
        desk.agenda_size -= 1
        overwrite(context.agenda[row], context.agenda[desk.agenda_size])
    return NEVER


@compiled
def end_step(context: DeskContext, step: int) -> int:
    """Deliver the alerts and reports that are due, and start or complete the actions that are.

    Return the Wake flags. If there are any, the defender's memory is up to date.
    """
    desk, defender = context.desk, context.desk.defender
    _catch_up_on_reports(context, step)
    if attacker_returns(context, step):
        come_back(desk, step)
    if step == desk.attacker.leaves_step and desk.attacker.links:
        end_attack(desk, step)
    next_due = _work_through_agenda(context, step)
    if step == desk.alert_step:
        remember_alerts(defender.memory, context.rules, desk.alert_window, desk.stale_alerts, desk.deviation_alerts)
        defender.ticket_open = True
        desk.alert_step = NEVER
        desk.wake |= ALERT
    if step == desk.next_tick:
        desk.ticks += 1
        desk.next_tick = step_after_warm_up(context.rules.summed_clock, desk.ticks * context.rules.tick)
        desk.wake |= TICK
    if desk.wake:
        forget_expired(defender.memory, defender.now)

    desk.next_event = min(
        next_due, desk.next_tick, desk.alert_step, desk.onset_step if step < desk.onset_step else NEVER
    )
    if desk.attacker.links:
        next_close = step - step % WINDOW_STEPS + WINDOW_STEPS
        desk.next_event = min(desk.next_event, desk.attacker.leaves_step, next_close if has_let_go(desk) else NEVER)
    if desk.setting != desk.sent_setting:
        desk.next_event = step + 1
    return desk.wake
