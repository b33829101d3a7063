"""What the API server is asked about a caller, and what it tells extension servers about its front proxy."""

import msgspec

from bayplan.objects.meta import Encoded, Json, Kind, Wire, decode_at

TOKEN_REVIEW = Kind("TokenReview", "authentication.k8s.io/v1", "tokenreviews", namespaced=False)
ACCESS_REVIEW = Kind("SubjectAccessReview", "authorization.k8s.io/v1", "subjectaccessreviews", namespaced=False)
FRONT_PROXY_PATH = "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"


class User(Wire, frozen=True):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = {}


class Verdict(Wire, frozen=True):
    authenticated: bool = False
    user: User | None = None
    allowed: bool = False


def token_review(token: str) -> bytes:
    return _review(TOKEN_REVIEW, {"token": token})


def access_review(user: User, attributes: Json) -> bytes:
    who = {"user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra}
    return _review(ACCESS_REVIEW, who | attributes)


def _review(kind: Kind, spec: Json) -> bytes:
    return msgspec.json.encode({"apiVersion": kind.api_version, "kind": kind.name, "spec": spec})


def read_verdict(review: Encoded) -> Verdict:
    return decode_at(review, "status", Verdict, Verdict())


class _Name(Wire, frozen=True):
    name: str


class _Named(Wire, frozen=True):
    metadata: _Name


def read_names(listing: Encoded) -> list[str]:
    return [each.metadata.name for each in decode_at(listing, "items", list[_Named], [])]


class FrontProxy(Wire, frozen=True):
    """How the aggregation layer proves itself, and names the user that it speaks for."""

    authority: str = ""  # PEM; empty where the cluster has no front proxy
    allowed_names: tuple[str, ...] = ()  # empty: any that the authority has signed
    username_headers: tuple[str, ...] = ()
    uid_headers: tuple[str, ...] = ()
    group_headers: tuple[str, ...] = ()
    extra_prefixes: tuple[str, ...] = ()


def read_front_proxy(config_map: Encoded) -> FrontProxy:
    """Raises FieldError or msgspec.DecodeError."""
    data = decode_at(config_map, "data", dict[str, str], {})

    keys = ("allowed-names", "username-headers", "uid-headers", "group-headers", "extra-headers-prefix")
    lists = (msgspec.json.decode(data.get(f"requestheader-{key}") or "null", type=list[str] | None) for key in keys)
    return FrontProxy(data.get("requestheader-client-ca-file", ""), *(tuple(names or ()) for names in lists))
