"""`bayplan hold` and `bayplan release`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayplan.cli import options
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from bayplan.objects.meta import Kind

Subjects = Annotated[
    list[str], typer.Argument(metavar="KIND/NAME...", help="Jobs, pods or podgroups; or with -l, a KIND.")
]
Selector = Annotated[str | None, typer.Option("-l", "--selector", metavar="LABELS", help="All that have these labels.")]
OwnNamespace = Annotated[
    str | None, typer.Option("-n", "--namespace", metavar="NAME", help="By default, the kubeconfig's.")
]
Manifests = Annotated[
    list[str] | None,
    typer.Option("-f", "--filename", metavar="PATH", help="Print these files with the change, and write nothing."),
]


def hold(
    subjects: Subjects,
    selector: Selector = None,
    namespace: OwnNamespace = None,
    files: Manifests = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Take a job out of its queue until it is released. One that runs is not stopped."""
    _set_hold(subjects, selector, namespace, files, kubeconfig, context, held=True)


def release(
    subjects: Subjects,
    selector: Selector = None,
    namespace: OwnNamespace = None,
    files: Manifests = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
) -> None:
    """Put a held job back in its queue."""
    _set_hold(subjects, selector, namespace, files, kubeconfig, context, held=False)


def _set_hold(
    subjects: list[str],
    selector: str | None,
    namespace: str | None,
    files: list[str] | None,
    kubeconfig: Path | None,
    context: str | None,
    *,
    held: bool,
) -> None:
    from bayplan.cli.terminal import plain
    from bayplan.jobs.names import POD_GROUP_KINDS, WORK_KINDS, kind_named, subject_named

    if selector is not None:
        kind = kind_named(subjects[0], (*WORK_KINDS, *POD_GROUP_KINDS))
        if files or not selector.strip() or len(subjects) > 1 or not kind:
            raise InputError("-l takes labels and one KIND, as in `jobs -l sweep=a`, and no -f")
        named = [(kind, "")]
    else:
        one_kind = len(subjects) > 1 and "/" not in subjects[0]  # as in `hold job a b`
        texts = [f"{subjects[0]}/{name}" for name in subjects[1:]] if one_kind else subjects
        named = [subject_named(text, groups=True) for text in texts]
    if files:
        _print_edited(files, named, namespace, held=held)
        return
    from bayplan.kube.client import Client, on_cluster
    from bayplan.namespaced.holding import named_jobs, selected_jobs, set_holds
    from bayplan.namespaced.reading import Namespace
    from bayplan.namespaced.stored import Work

    async def store(client: Client) -> None:
        own, jobs = Namespace(client, namespace), dict[str, tuple["Kind", Work]]()
        for kind, name in named:
            found = await (selected_jobs(own, kind, selector) if selector else named_jobs(own, kind, name))
            jobs |= {each[1].metadata.uid: each for each in found}
        async for line in set_holds(own, list(jobs.values()), held=held):
            print(plain(line))

    on_cluster(kubeconfig, context, store)


def _print_edited(files: list[str], named: list[tuple["Kind", str]], namespace: str | None, *, held: bool) -> None:
    from bayplan.jobs.hold import HOLD
    from bayplan.objects.bodies import found_at
    from bayplan.objects.documents import dump_yaml, printable, read_documents

    bodies = [document.body for document in read_documents(files)]
    for kind, name in named:
        of_kind = (each for each in bodies if each.get("kind") == kind.name)
        metas = (each["metadata"] for each in of_kind if found_at(each, ("metadata", "name")) == name)
        found = [meta for meta in metas if namespace in (None, meta.get("namespace", namespace))]
        if len(found) != 1:
            problem = f"{len(found)} of {kind.name} {name}: give -n" if found else f"no {kind.name} {name}"
            raise InputError(printable(f"the files have {problem}"))
        if not isinstance(annotations := found[0].pop("annotations", None) or {}, dict):
            raise InputError(printable(f"{kind.name} {name}: metadata.annotations must be a map"))
        annotations = {key: value for key, value in annotations.items() if key != HOLD}
        if annotations := annotations | ({HOLD: "true"} if held else {}):
            found[0]["annotations"] = annotations
    print(dump_yaml(bodies), end="")
