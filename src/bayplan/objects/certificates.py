"""Making X.509 certificates."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

BACKDATING = timedelta(hours=1)  # for clocks that are behind
PEM = serialization.Encoding.PEM
AS_AUTHORITY = (
    x509.BasicConstraints(ca=True, path_length=0),
    x509.KeyUsage(True, False, False, False, False, True, False, False, False),  # it signs certificates
)


class Pair(NamedTuple):
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey

    @property
    def certificate_file(self) -> bytes:
        return self.certificate.public_bytes(PEM)

    def key_file(self, form: serialization.PrivateFormat = serialization.PrivateFormat.PKCS8) -> bytes:
        return self.key.private_bytes(PEM, form, serialization.NoEncryption())


def general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(
    name: str,
    issuer: Pair | None,
    now: datetime,
    life: timedelta,
    *extensions: x509.ExtensionType,
    groups: Sequence[str] = (),
) -> Pair:
    """A certificate, self-signed if there is no issuer. Kubernetes takes `name` and `groups` for a user's."""
    organizations = (x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups)
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name), *organizations])
    key = ec.generate_private_key(ec.SECP256R1())
    signer, signer_name = (issuer.key, issuer.certificate.subject) if issuer else (key, subject)
    builder = (
        x509.CertificateBuilder(signer_name, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - BACKDATING)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=issuer is None)
    return Pair(builder.sign(signer, hashes.SHA256()), key)
