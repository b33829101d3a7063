"""One listener's TLS. Its certificate, and whose client certificates it takes, can change while it listens."""

import logging
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bayplan.formats.errors import InputError
from bayplan.model.settings import Certificates

_log = logging.getLogger(__name__)


class Tls:
    """Raises InputError."""

    def __init__(self, rules: Certificates, *, asks_clients: bool = False) -> None:
        self._rules = rules
        self._asks_clients = asks_clients
        self._files = [Path(rules.folder, name) for name in ("tls.crt", "tls.key")] if rules.folder else []
        self._authority = ""
        try:
            self._pem = self._read() or _self_signed()
            self.context = self._current = self._build(self._pem, "")
        except OSError as error:
            raise InputError(f"cannot load tls.crt and tls.key from {rules.folder}: {error}") from None

    def trust(self, authority: str) -> None:
        """Raises ssl.SSLError."""
        if authority != self._authority:
            self._current, self._authority = self._build(self._pem, authority), authority

    def _read(self) -> bytes:
        return b"\n".join(path.read_bytes() for path in self._files)

    def _build(self, pem: bytes, authority: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if self._rules.only_tls13 else ssl.TLSVersion.TLSv1_2
        with NamedTemporaryFile(buffering=0) as file:  # ssl takes a key only from a file
            file.write(pem)
            context.load_cert_chain(file.name)
        if self._asks_clients:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
            context.options |= ssl.OP_NO_TICKET  # a resumed session would outlive a change of authority
            context.num_tickets = 0
        if authority:
            context.load_verify_locations(cadata=authority)
        context.sni_callback = self._greet
        return context

    def _greet(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _first: ssl.SSLContext) -> None:
        """At each handshake, with or without a server name."""
        try:
            if (pem := self._read()) and pem != self._pem:
                self._current, self._pem = self._build(pem, self._authority), pem
        except OSError as error:
            _log.warning("cannot reload the certificate; serving the last", extra={"error": str(error)})
        connection.context = self._current


def _self_signed() -> bytes:
    """It lasts as long as the process, as does the one that Kueue makes for its metrics."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "bayplan")])
    lifetime = now - timedelta(hours=1), now + timedelta(days=3650)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *lifetime)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret
