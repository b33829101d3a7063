"""The contents of the Secret: an authority, and the serving certificate that it signs.

Each is replaced when two thirds of its life are over. A new authority joins the old one in `ca.crt` some time before
it signs anything, so no API server ever meets a certificate that it does not yet trust.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID

from bayplan.objects.certificates import AS_AUTHORITY, BACKDATING, PEM, Pair, general_name, issue

AUTHORITY_LIFE = timedelta(days=3650)
SERVING_LIFE = timedelta(days=365)
SETTLING = timedelta(hours=1)
_UNREADABLE = (KeyError, ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


def renewed(stored: Mapping[str, bytes], hosts: Collection[str], now: datetime) -> dict[str, bytes]:
    """The Secret's files as they should be now; equal to `stored` if nothing is missing, broken or due."""
    files, trusted = dict(stored), []
    with suppress(*_UNREADABLE):
        trusted = [each for each in x509.load_pem_x509_certificates(stored["ca.crt"]) if now < each.not_valid_after_utc]
    authority = _pair(stored, "ca")
    if not authority or now >= _due(authority):
        name = f"bayplan webhooks {now:%Y-%m-%d %H:%M:%S}"
        authority = issue(name, None, now, AUTHORITY_LIFE, *AS_AUTHORITY)
        trusted.insert(0, authority.certificate)
        files |= {"ca.crt": b"".join(each.public_bytes(PEM) for each in trusted), "ca.key": authority.key_file()}
    serving, names = _pair(stored, "tls"), [general_name(host) for host in sorted(hosts)]
    settled = now >= authority.certificate.not_valid_before_utc + BACKDATING + SETTLING
    if not serving or not _serves(serving.certificate, names, trusted, now) or (settled and now >= _due(serving)):
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        serving = issue("bayplan", authority, now, SERVING_LIFE, x509.SubjectAlternativeName(names), usage)
        files |= {"tls.crt": serving.certificate_file, "tls.key": serving.key_file()}
    return files


def _due(pair: Pair) -> datetime:
    start, end = pair.certificate.not_valid_before_utc, pair.certificate.not_valid_after_utc
    return start + (end - start) * 2 / 3


def _pair(files: Mapping[str, bytes], name: str) -> Pair | None:
    with suppress(*_UNREADABLE):
        certificate = x509.load_pem_x509_certificates(files[f"{name}.crt"])[0]
        key = serialization.load_pem_private_key(files[f"{name}.key"], None)
        usual = isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
        if usual and key.public_key() == certificate.public_key():
            return Pair(certificate, key)  # type: ignore[arg-type]
    return None


def _serves(
    certificate: x509.Certificate, names: list[x509.GeneralName], trusted: list[x509.Certificate], now: datetime
) -> bool:
    for authority in trusted:
        with suppress(InvalidSignature, x509.ExtensionNotFound, *_UNREADABLE):
            certificate.verify_directly_issued_by(authority)
            covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            return now < certificate.not_valid_after_utc and set(names) <= set(covered)
    return False
