"""The contents of the Secret: an authority, and the serving certificate that it signs.

Each is replaced when two thirds of its life are over. A new authority joins the old one in `ca.crt` some time before
it signs anything, so no API server ever meets a certificate that it does not yet trust.
"""

import ipaddress
from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = timedelta(days=3650)
SERVING_LIFE = timedelta(days=365)
SETTLING = timedelta(hours=1)
_BACKDATING = timedelta(hours=1)  # for clocks that are behind
_PEM = serialization.Encoding.PEM
_UNREADABLE = (KeyError, ValueError, TypeError, UnsupportedAlgorithm, x509.InvalidVersion)


class _Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

    @property
    def due(self) -> datetime:
        start, end = self.certificate.not_valid_before_utc, self.certificate.not_valid_after_utc
        return start + (end - start) * 2 / 3

    @property
    def key_file(self) -> bytes:
        return self.key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def renewed(stored: Mapping[str, bytes], hosts: Collection[str], now: datetime) -> dict[str, bytes]:
    """The Secret's files as they should be now; equal to `stored` if nothing is missing, broken or due."""
    files, trusted = dict(stored), []
    with suppress(*_UNREADABLE):
        trusted = [each for each in x509.load_pem_x509_certificates(stored["ca.crt"]) if now < each.not_valid_after_utc]
    authority = _pair(stored, "ca")
    if not authority or now >= authority.due:
        signs = x509.KeyUsage(True, False, False, False, False, True, False, False, False)
        name = f"bayplan webhooks {now:%Y-%m-%d %H:%M:%S}"
        authority = _issue(name, None, now, AUTHORITY_LIFE, x509.BasicConstraints(ca=True, path_length=0), signs)
        trusted.insert(0, authority.certificate)
        files |= {"ca.crt": b"".join(each.public_bytes(_PEM) for each in trusted), "ca.key": authority.key_file}
    serving, names = _pair(stored, "tls"), [_general_name(host) for host in sorted(hosts)]
    settled = now >= authority.certificate.not_valid_before_utc + _BACKDATING + SETTLING
    if not serving or not _serves(serving.certificate, names, trusted, now) or (settled and now >= serving.due):
        usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        serving = _issue("bayplan", authority, now, SERVING_LIFE, x509.SubjectAlternativeName(names), usage)
        files |= {"tls.crt": serving.certificate.public_bytes(_PEM), "tls.key": serving.key_file}
    return files


def _pair(files: Mapping[str, bytes], name: str) -> _Pair | None:
    with suppress(*_UNREADABLE):
        certificate = x509.load_pem_x509_certificates(files[f"{name}.crt"])[0]
        key = serialization.load_pem_private_key(files[f"{name}.key"], None)
        usual = isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
        if usual and key.public_key() == certificate.public_key():
            return _Pair(certificate, key)  # type: ignore[arg-type]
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


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _issue(name: str, issuer: _Pair | None, now: datetime, life: timedelta, *extensions: x509.ExtensionType) -> _Pair:
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    signer, signer_name = (issuer.key, issuer.certificate.subject) if issuer else (key, subject)
    builder = (
        x509.CertificateBuilder(signer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=issuer is None)
    return _Pair(builder.sign(signer, hashes.SHA256()), key)
