"""Which link or delay line has the next packet to hand on."""

from dumbbell.native.primitives import float_bits
from dumbbell.sim import event_queue
from dumbbell.sim.world import World


def link_index(world: World, index: int) -> int:
    """The same index. The compiler can see that it is constant where there is only one link."""
    return 0 if world.has_one_link else index


def link_slots(world: World) -> int:
    """A lone link has most of the events, and is quicker without a slot in the event queue."""
    return 0 if world.has_one_link else world.ports.length


def next_time(world: World) -> float:
    time = event_queue.next_time(world.traffic)
    return min(time, world.ports[0].link.due) if world.has_one_link else time


def next_link(world: World) -> int:
    return link_index(world, event_queue.next_slot(world.traffic))


def next_line(world: World) -> int:
    return event_queue.next_slot(world.traffic) - link_slots(world)


def link_is_next(world: World) -> bool:
    """Whether the next packet event is a link's, and not a delay line's."""
    if not world.has_one_link:
        return event_queue.next_slot(world.traffic) < world.ports.length
    # A time's bits order as the time does, and adding 1 to them settles a tie.
    lines_due = float_bits(event_queue.next_time(world.traffic))
    return float_bits(world.ports[0].link.due) < lines_due + world.link_wins_tie


def reserve(world: World) -> None:
    slots = link_slots(world) + world.delay_lines.length
    event_queue.reserve(world.stack.pool.allocator, world.traffic, slots)


def schedule_link(world: World, index: int, when: float) -> None:
    world.link_wins_tie = True
    if not world.has_one_link:
        event_queue.schedule(world.traffic, index, when)


def schedule_line(world: World, index: int, when: float) -> None:
    world.link_wins_tie = False
    event_queue.schedule(world.traffic, link_slots(world) + index, when)
