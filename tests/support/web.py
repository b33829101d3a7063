"""Calling a listener."""

import http.client
import ssl
from contextlib import closing
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    text: str


def get(port, path, *, token=None, certificate=None, headers=None, tls=True, body=None):
    """A POST, if there is a body."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # the listener's own is self-signed
        if certificate:
            context.load_cert_chain(*certificate)
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=context)
    with closing(connection):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.read().decode())
