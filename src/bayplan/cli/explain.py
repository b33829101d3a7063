"""`bayplan explain`"""

from functools import partial
from typing import Annotated

import typer

from bayplan.cli import options
from bayplan.cli.options import Listing, moment_of
from bayplan.objects.errors import InputError


def explain(
    subject: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KIND/NAME]", help="A job, pod, workload or podgroup. By default, all that wait."),
    ] = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.KubeContext = None,
    namespace: options.Namespace = None,
    everywhere: options.AllNamespaces = False,
    config: options.Config = None,
    at: options.At = None,
    everything: Annotated[bool, typer.Option("--all", help="Show every answer, however many.")] = False,
    watch: options.Watch = False,
    output: options.ListingOutput = Listing.TABLE,
) -> None:
    """Say why pods and jobs wait, and when they will start. It only reads."""
    import bayplan
    from bayplan.cli.answer_text import show_answer
    from bayplan.cli.session import Page, Session, confined, is_live, present
    from bayplan.cli.terminal import NO_NODES

    if subject and (len(subject) > 2 or (len(subject) == 2 and "/" in subject[0])):
        raise InputError("give one KIND/NAME, or none for all that wait; each file needs its own -f")
    at, name = moment_of(at, example), "/".join(subject) if subject else None
    namespace = None if everywhere else namespace

    def from_everything() -> Page:
        answer = bayplan.explain(
            files or (),
            name=name,
            namespace=namespace,
            example=example,
            kubeconfig=kubeconfig,
            context=context,
            config=config,
            at=at,
        )
        notes = answer.notes + (() if answer.nodes or output is Listing.TABLE else (NO_NODES,))
        show = partial(show_answer, answer.items, at=at, everything=everything, nodeless=not answer.nodes)
        return Page({"items": answer.items}, notes, show)

    def from_namespace(session: Session) -> Page:
        from bayplan.jobs.names import subject_named
        from bayplan.namespaced import answers
        from bayplan.namespaced.reading import Namespace

        own = Namespace(session.client, namespace)
        items = session.runner.run(answers.explain(own, subject_named(name, groups=True) if name else None))
        return Page({"items": items}, tuple(own.notes), partial(show_answer, items, at=None, everything=everything))

    with confined(kubeconfig, context, live=is_live(files, example, at, watch=watch)) as session:
        present(partial(from_namespace, session) if session else from_everything, output, watch=watch)
