"""Work as it is written for a cluster that has never heard of bayplan."""

import pytest

from tests.support import jobs
from tests.support.controlplane import ApiError


def unedited(name, **options):
    made = jobs.job(name, **options)
    del made["spec"]["suspend"], made["spec"]["template"]["spec"]["schedulerName"]
    return made


def ordinary_pod(name, **options):
    return jobs.pod(name, schedulerName="default-scheduler", **options)


def refusal(action, *arguments, **fields):
    with pytest.raises(ApiError) as refused:
        action(*arguments, **fields)
    return str(refused.value)
