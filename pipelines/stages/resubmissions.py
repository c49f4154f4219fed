"""`silver.resubmissions`, for the identities that changed days have or had. Of other days only identities are read."""

from collections.abc import Iterator

from ...registry import changes
from ...silver.herd.resubmissions import contested, judge, keyed
from ...silver.herd.tables import RESUBMISSIONS, SUBMISSIONS
from ...storage.frames import to_polars, within
from ...storage.tables import Among
from ..stage import Output, Work


def build(work: Work) -> Iterator[Output]:
    changed = work.scope("day", work.changed(SUBMISSIONS)["day"])
    everything = keyed(work.store.frame(SUBMISSIONS))
    if changed is None:
        yield Output(RESUBMISSIONS, judge(everything.join(contested(everything, None), "key", "semi")), None)
        return
    standing = keyed(work.store.frame(RESUBMISSIONS))
    touched = keyed(work.store.frame(SUBMISSIONS, changed)).select("key").union(within(standing, changed).select("key"))
    involved = everything.select("key", "day").union(standing.select("key", "day")).join(touched, "key", "semi")
    days = Among("day", set(to_polars(involved.select("day").distinct())["day"]))
    nearby = keyed(work.store.frame(SUBMISSIONS, days))
    judged = judge(nearby.join(contested(nearby, touched), "key", "semi"))
    kept = within(standing, days).join(touched, "key", "anti").select(RESUBMISSIONS.names)
    # A run that was cut off after its write may have freed a day that nothing touches any more.
    checked = Among("day", {*days.values, *changes.slices(work.store, RESUBMISSIONS)["day"]})
    yield Output(RESUBMISSIONS, judged.unionByName(kept), days, written=checked)
