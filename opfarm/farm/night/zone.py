"""A farm's time zone."""

import os
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from opfarm.errors import UsageError

UTC = "UTC"

_NO_PLACES = {"localtime", "Factory"}


def zone_named(name: str) -> tzinfo:
    if name == UTC:  # which needs no database
        return timezone.utc
    if not (known := _known()):
        raise UsageError(f"this machine has no time zones, so it does not know {name}; install its package tzdata")
    if name not in known:
        word = name.lower().replace(" ", "_")
        meant = sorted(each for each in known if word in (each.lower(), each.lower().rpartition("/")[2]))
        hint = f"did you mean {meant[0]}?" if meant else "give an IANA name, such as Asia/Shanghai for Beijing time"
        raise UsageError(f"there is no time zone {name[:100]!r}; {hint}")
    return ZoneInfo(name)


def local_zone_name() -> str:
    """This machine's, or UTC if it has no IANA name."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    name = (os.path.realpath(setting) if setting.startswith("/") else setting).rpartition("/zoneinfo/")[2]
    return name if name in _known() and name != f"Etc/{UTC}" else UTC


def repeated_hours(zone: tzinfo, now: datetime, hours: float) -> float:
    """By how much the clocks have gone back in the last `hours`, as at the end of summer time."""
    before, after = (moment.astimezone(zone).replace(tzinfo=None) for moment in (now - timedelta(hours=hours), now))
    return max(0, hours - (after - before) / timedelta(hours=1))


def _known() -> set[str]:
    return available_timezones() - _NO_PLACES
