"""The parts in which the stacks of two runs differ."""

from opfarm.runs.run import Header
from opfarm.stacks.stack import Stack
from opfarm.stacks.versions import same_version


def differences(old: Header, new: Header) -> dict[str, tuple[str, str]]:
    """Every part that differs. What a stack that did not start does not show is unknown, not different."""
    before, after = parts_of(old.stack), parts_of(new.stack)
    found = {}
    for name in {**before, **after}:
        was, now = before.get(name, ""), after.get(name, "")
        hidden = (old.setup_error and (not was or same_version(was, now))) or (
            new.setup_error and (not now or same_version(now, was))
        )
        if was != now and not hidden:
            found[name] = was or "none", now or "none"
    return found


def parts_of(stack: Stack) -> dict[str, str]:
    settings = {name: "on" if on else "off" for name, on in stack.settings.items()}
    return {"device": stack.device, "chip": stack.chip, **stack.versions, **settings}
