"""`registry.deliveries`: a manifest in the ledger for each delivery that has just been read."""

import logging
from collections.abc import Iterator

from ...registry import audit
from ...registry.deliveries import DELIVERIES, laid_out
from ...registry.readings import Reading
from ...silver.accounts import by_device
from ...silver.manifests import describe
from ...storage.tables import Among
from ..delivery import DEFAULT_SOURCE
from ..stage import Output, Work

log = logging.getLogger(__name__)


def build(work: Work) -> Iterator[Output]:
    recorded = [entry.detail for entry in audit.entries(work.store, ["manifest"], work.after_entry)]
    done = {manifest["delivery_id"] for manifest in recorded}
    yield Output(DELIVERIES, laid_out(recorded), work.scope("delivery_id", done))
    for entry in audit.entries(work.store, ["deliver"], work.after_entry):
        documents = [Reading.model_validate(each) for each in entry.detail["readings"]]
        delivery_id, numbers = documents[0].delivery_id, [each.reading for each in documents]
        if delivery_id in done:
            continue
        manifest = {
            "delivery_id": delivery_id,
            "received_at": entry.recorded_at.isoformat(),
            "source": documents[0].flags.source or DEFAULT_SOURCE,
            "documents": len(documents),
            "kinds": describe(work.store, numbers),
        }
        yield Output(
            DELIVERIES, laid_out([manifest]), Among("delivery_id", [delivery_id]), entry=("manifest", manifest)
        )
        if log.isEnabledFor(logging.DEBUG):
            log.debug("Delivery read", extra=manifest)
            for counts in by_device(work.store, numbers).iter_rows(named=True):
                log.debug("Device heard from", extra=counts | {"delivery_id": delivery_id})
