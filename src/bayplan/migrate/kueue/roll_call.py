"""Finds out whether a `bayplan run` is admitting on a cluster.

A leader holds the lease. One with no election is asked by a roll call: an annotation on the lease, which it answers.
"""

import secrets

from bayplan.frontends.kueue.lease import ANSWER, LEASE, ROLL_CALL
from bayplan.migrate.cluster import Cluster, MigrationError, within
from bayplan.migrate.kueue import record
from bayplan.migrate.kueue.installation import Leases
from bayplan.objects.bodies import annotation, manifest, place

ROLL_CALL_SECONDS = 5.0


async def refuse_while_admitting(cluster: Cluster, lease_name: str) -> None:
    leases = Leases(cluster, lease_name)
    await leases.held()
    first = {place(body): body["spec"] for body in leases.bodies}

    async def renewed_or_free() -> bool:
        ours = [each for each in await leases.held() if each.ours]
        return not ours or any(first.get(place(body)) != body["spec"] for body in leases.bodies)

    await within(float("inf"), renewed_or_free)  # one that is not renewed lapses
    if leader := next((each for each in await leases.held() if each.ours), None):
        raise MigrationError(f"bayplan is still admitting: {leader.spec.holder_identity} leads; stop it first")
    if await _answers_roll_call(cluster, lease_name, leases):
        raise MigrationError("bayplan is still admitting; stop every `bayplan run` first")


async def _answers_roll_call(cluster: Cluster, lease_name: str, leases: Leases) -> bool:
    call = secrets.token_hex(8)
    if made := not leases.bodies:
        await cluster.create(LEASE, manifest(LEASE, lease_name, record.NAMESPACE))
        await leases.held()
    lease = leases.bodies[0]

    async def answered() -> bool:
        return annotation(await cluster.get(LEASE, *place(lease)), ANSWER) == call

    await cluster.change(LEASE, lease, lambda _: {"metadata": {"annotations": {ROLL_CALL: call}}})
    present = await within(ROLL_CALL_SECONDS, answered)
    if made:
        await cluster.delete(LEASE, lease)
    else:
        await cluster.change(LEASE, lease, lambda _: {"metadata": {"annotations": {ROLL_CALL: None, ANSWER: None}}})
    return present
