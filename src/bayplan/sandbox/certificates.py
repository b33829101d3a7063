"""A throwaway certificate authority that keeps its files in a folder."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import PrivateFormat

from bayplan.objects.certificates import AS_AUTHORITY, Pair, general_name, issue

_LIFE = timedelta(days=365)


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._own = issue("sandbox-ca", None, datetime.now(UTC), _LIFE, *AS_AUTHORITY)
        self.certificate, _ = self._write("ca", self._own)

    def issue(self, name: str, groups: Sequence[str] = (), hosts: Sequence[str] = ()) -> tuple[Path, Path]:
        """The certificate and key files of a user or, given hosts, of a server on loopback."""
        names = [x509.SubjectAlternativeName(map(general_name, ("127.0.0.1", *hosts)))] if hosts else []
        return self._write(name, issue(name, self._own, datetime.now(UTC), _LIFE, *names, groups=groups))

    def _write(self, name: str, pair: Pair) -> tuple[Path, Path]:
        certificate, key = self._folder / f"{name}.crt", self._folder / f"{name}.key"
        certificate.write_bytes(pair.certificate_file)
        key.write_bytes(pair.key_file(PrivateFormat.TraditionalOpenSSL))  # the API server finds no public key in PKCS8
        return certificate, key
