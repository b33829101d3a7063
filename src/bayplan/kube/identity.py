"""A listener's certificate, which can change while it listens."""

import logging
import ssl
import tempfile
from pathlib import Path

from bayplan.objects.errors import InputError

_FILES = ("tls.crt", "tls.key")
_log = logging.getLogger(__name__)


class Identity:
    """Listen with `context`. Each handshake gets the latest certificate."""

    def __init__(self, *, only_tls13: bool) -> None:
        self._least = ssl.TLSVersion.TLSv1_3 if only_tls13 else ssl.TLSVersion.TLSv1_2
        self._folder: Path | None = None
        self._files: list[bytes] = []
        self.context = self._latest = self._blank()
        self.context.sni_callback = self._choose  # called whether or not the client names a server

    def use(self, *files: bytes) -> None:
        """A certificate and its key. Raises OSError, and keeps the old ones, if they cannot be used."""
        if list(files) == self._files:
            return
        self._load(list(files))
        _log.info("loaded a certificate")

    def follow(self, folder: Path) -> None:
        """Serve what the folder holds, from now on. Raises InputError."""
        self._folder = folder
        try:
            self._reload()
        except OSError as error:
            raise InputError(f"webhook.certDir: cannot use tls.crt and tls.key in {folder}: {error}") from None

    def _load(self, files: list[bytes]) -> None:
        context = self._blank()
        with tempfile.NamedTemporaryFile(buffering=0) as both:  # ssl takes a key only from a file
            both.write(b"\n".join(files))
            context.load_cert_chain(both.name, password="")
        self._latest, self._files = context, files

    def _reload(self) -> None:
        if folder := self._folder:
            self.use(*((folder / name).read_bytes() for name in _FILES))

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        try:
            self._reload()
        except OSError as error:
            _log.warning("cannot reload the certificate; serving the last one", extra={"error": str(error)})
        connection.context = self._latest

    def _blank(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = self._least
        return context
