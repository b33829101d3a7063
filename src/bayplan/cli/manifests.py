"""`bayplan manifests`."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import bayplan
from bayplan.cli.options import Config
from bayplan.objects.errors import InputError

if TYPE_CHECKING:
    from bayplan.objects.meta import Json


def manifests(
    config: Config = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="[default: bayplan:VERSION]")] = None,
    namespace: Annotated[
        str | None, typer.Option("-n", "--namespace", metavar="NAME", help="[default: bayplan-system]")
    ] = None,
    kubelet_dir: Annotated[
        str | None, typer.Option(metavar="PATH", help="The kubelet's folder on the nodes. [default: /var/lib/kubelet]")
    ] = None,
    kubelet_config: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Its configuration, if that is not in /etc, /home, /var/lib or that folder."),
    ] = None,
    visibility: Annotated[
        bool,
        typer.Option(
            "--visibility", help="Register the visibility API too. While bayplan is down, it stalls namespace deletion."
        ),
    ] = False,
    beside: Annotated[
        bool, typer.Option("--beside-kueue", help="Leave Kueue in charge, and place the jobs of the queues that ask.")
    ] = False,
    replace: Annotated[
        bool, typer.Option("--replace-kueue", help="Leave out the CRDs and roles that the cluster has from Kueue.")
    ] = False,
    chart: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Copy the Helm chart there, with these flags as defaults."),
    ] = None,
    crds: Annotated[bool, typer.Option("--crds", help="Print only the CRDs.")] = False,
    recorder: Annotated[
        bool, typer.Option("--recorder", help="Print only the read-only role for `bayplan record`.")
    ] = False,
    external: Annotated[
        bool, typer.Option("--external", help="Print only CRDs and rights, for processes that you run yourself.")
    ] = False,
    webhook_url: Annotated[
        str | None, typer.Option(metavar="URL", help="As --external, with the webhooks at https://HOST:PORT.")
    ] = None,
) -> None:
    """Print the whole install. Give it to `kubectl apply --server-side -f -`."""
    from bayplan.cli import terminal
    from bayplan.configuration import beside_kueue, configuration_documents, settings_from
    from bayplan.install import whole
    from bayplan.install.helm import chart_files
    from bayplan.install.recorder import recorder_role
    from bayplan.objects.documents import dump_yaml

    partial = crds or external or webhook_url is not None
    if recorder:
        if partial or any((config, image, namespace, kubelet_dir, kubelet_config, visibility, beside, replace, chart)):
            raise InputError("--recorder prints only one ClusterRole, and goes with no other flag")
        sys.stdout.write(dump_yaml([recorder_role()]))
        return
    if partial and any(each is not None for each in (image, kubelet_dir, kubelet_config, chart, namespace)):
        raise InputError(
            "--image, --namespace, --kubelet-dir, --kubelet-config and --chart are for the whole install, "
            "and do not go with --crds, --external or --webhook-url"
        )
    if crds and visibility:
        raise InputError("--crds prints only the CRDs, and does not go with --visibility")
    if chart and replace:
        raise InputError("--replace-kueue does not go with --chart: give helm the value crds=false")
    if chart and namespace:
        raise InputError("a chart has no namespace of its own: give --namespace to helm")
    if namespace is not None and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise InputError(f"--namespace: {namespace!r} is not a namespace's name")
    given = configuration_documents(config) if config else []
    given = beside_kueue(given) if beside else given
    settings, warnings = settings_from(given)
    if settings.beside_kueue and visibility:
        raise InputError("beside Kueue, the visibility API is Kueue's: leave --visibility out")
    if settings.beside_kueue and replace:
        raise InputError("--replace-kueue does not go with --beside-kueue, nor with the setting besideKueue")
    terminal.note(*warnings)
    values = _values(image, kubelet_dir, kubelet_config)
    if chart:
        whole.inside(given, None, values, visible=visibility)  # refuses what no install could run
        flags = {"image": image, "kubeletDir": kubelet_dir, "kubeletConfig": kubelet_config, "visibility": visibility}
        documents = {each.body["kind"].lower(): each.body for each in given}
        _write(chart, chart_files({name: value for name, value in flags.items() if value} | documents))
        return
    if crds:
        objects = whole.definitions(settings, webhook_url)
    elif partial:
        objects = whole.outside(settings, webhook_url, visible=visibility)
    else:
        objects = whole.inside(given, namespace, values, visible=visibility)
        if image is None:
            terminal.note(f"the nodes must have the image {values['image']}; name another with --image")
    sys.stdout.write(dump_yaml(each for each in objects if not (replace and whole.comes_with_kueue(each))))


def _values(image: str | None, kubelet_dir: str | None, kubelet_config: str | None) -> "Json":
    from bayplan.install.pods import usual_values

    values = usual_values(str(bayplan.__version__))
    if image is not None:
        if not re.fullmatch(r"[\w][\w.:/@-]*", image, re.ASCII):
            raise InputError(f"--image: {image!r} is not an image's name")
        values["image"] = image
    config = kubelet_config or (kubelet_dir and f"{kubelet_dir.rstrip('/')}/config.yaml")
    for flag, name, path in ("--kubelet-dir", "kubeletDir", kubelet_dir), ("--kubelet-config", "kubeletConfig", config):
        if path is not None:
            if not re.fullmatch(r"(/[\w.@+-]+)+/?", path, re.ASCII) or ".." in path.split("/"):
                raise InputError(f"{flag}: {path!r} is not a plain, absolute path")
            values["agent"][name] = path
    return values


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"--chart: {folder} is not empty; name a new folder")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--chart: cannot write {error.filename or folder}: {error.strerror}") from None
