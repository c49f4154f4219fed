"""`silver.namesakes`, whole: a record of any day can be the first of a second animal with some id."""

from collections.abc import Iterator

from ...silver.herd.namesakes import SEEN_SQL, namesakes
from ...silver.herd.tables import NAMESAKES, RESUBMISSIONS, SUBMISSIONS
from ..stage import Output, Work


def build(work: Work) -> Iterator[Output]:
    yield Output(NAMESAKES, namesakes(work.store.sql(SEEN_SQL, [SUBMISSIONS, RESUBMISSIONS])), None)
