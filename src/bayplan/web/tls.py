"""One listener's TLS. Its certificate, and whose client certificates it takes, can change while it listens."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bayplan.kube.identity import Identity
from bayplan.model.settings import Certificates
from bayplan.objects.certificates import issue


class Tls(Identity):
    """Raises InputError."""

    def __init__(self, rules: Certificates, *, asks_clients: bool = False) -> None:
        self._asks_clients = asks_clients
        self._authority = ""
        super().__init__(only_tls13=rules.only_tls13)
        if rules.folder:
            self.follow(Path(rules.folder))
        else:
            # It lasts as long as the process, as does the one that Kueue makes for its metrics.
            own = issue("bayplan", None, datetime.now(UTC), timedelta(days=3650))
            self.use(own.certificate_file, own.key_file())

    def trust(self, authority: str) -> None:
        """Raises ssl.SSLError."""
        if authority != self._authority:
            ssl.create_default_context(cadata=authority or None)  # a bad one must not replace the last
            self._authority = authority
            self._load(self._files)

    def _blank(self) -> ssl.SSLContext:
        context = super()._blank()
        if self._asks_clients:
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the authority need not be a root
            context.options |= ssl.OP_NO_TICKET  # a resumed session would outlive a change of authority
            context.num_tickets = 0
        if self._authority:
            context.load_verify_locations(cadata=self._authority)
        return context
