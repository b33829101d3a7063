"""YuniKorn's REST API off loopback, as two tenants see it."""

import json

from tests.frontends.yunikorn.test_cluster import placed, pod
from tests.support import jobs
from tests.support.tenants import SEEING, account
from tests.support.web import get
from tests.support.yunikorn import config, leaf

ROUTES = "queues", "applications/active", "nodes", "node/n1", "usage/users", "usage/groups"


def test_a_tenant_sees_its_own_applications_users_and_queues(stage, site):
    rules = [{"name": "tag", "value": "namespace", "create": True}]
    trusting = {"admissionController.accessControl.bypassAuth": "true"}
    limits = [{"groups": ["secret-group"], "maxapplications": 3}]
    stage.configure(config(leaf("shared"), root={"limits": limits}, placementrules=rules, data=trusting))
    owner = account(stage.plane, site.namespace, "owner", SEEING)
    neighbour = account(stage.plane, "neighbours", "neighbour", SEEING)
    stranger = account(stage.plane, "neighbours", "stranger")
    settings, kueue = stage.configuration
    stage.start(site, settings | {"yunikornAddress": f"0.0.0.0:{stage.rest}"}, kueue)
    site.create(jobs.nodes(1), pod("secret", None, user="secret-user", groups=["secret-group"]))
    site.until(lambda: placed(site))

    def ask(token, path):
        return get(stage.rest, f"/ws/v1/{path}", token=token)

    def everything(token):
        replies = [ask(token, path) for path in ("metrics", *(f"partition/default/{each}" for each in ROUTES))]
        assert {reply.status for reply in replies} == {200}
        return [reply.text for reply in replies]

    site.until(lambda: ask(owner, "partition/default/application/secret").status == 200)
    assert all("secret" in text or site.namespace in text for text in everything(owner))
    assert not any("secret" in text or site.namespace in text for text in everything(neighbour))
    assert json.loads(ask(neighbour, "partition/default/node/n1").text)["allocated"]["vcore"] == 1000

    for token, path, status in (
        (None, "partitions", 401),
        (None, "metrics", 401),
        (stranger, "partitions", 403),
        (neighbour, "partition/default/application/secret", 404),
        (neighbour, f"partition/default/queue/root.{site.namespace}", 404),
        (neighbour, "partition/default/usage/user/secret-user", 404),
        (neighbour, "partition/default/queue/root.shared", 200),
        (owner, "config", 403),
        (owner, "partition/default/placementrules", 403),
        (stage.plane.token, "config", 200),
    ):
        assert ask(token, path).status == status, path
    assert get(stage.rest, "/ws/v1/validate-conf", token=owner, body="{}").status == 403
