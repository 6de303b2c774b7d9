"""An HTTP client for loopback, with one kept connection for each thread."""

import json
import threading
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from system import LOOPBACK, PATIENCE_SECONDS, BenchError


class Client:
    def __init__(self, port: int, headers: Mapping[str, str] | None = None) -> None:
        self.port = port
        self._headers = dict(headers or {})
        self._own = threading.local()

    def open(self, method: str, path: str, body: bytes | None = None, **headers: str) -> HTTPResponse:
        if not hasattr(self._own, "connection"):
            self._own.connection = HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS)
        connection: HTTPConnection = self._own.connection
        try:
            connection.request(method, path, body, self._headers | headers)
            return connection.getresponse()
        except OSError:
            connection.close()
            raise

    def status(self, method: str, path: str, body: bytes | None = None, **headers: str) -> int:
        response = self.open(method, path, body, **headers)
        response.read()
        return response.status

    def fetch(self, method: str, path: str, body: bytes | None = None, **headers: str) -> bytes:
        """The body of an answer, which must be a success."""
        response = self.open(method, path, body, **headers)
        answer = response.read()
        if response.status >= 300:
            raise BenchError(f"{method} {path} was answered {response.status}: {answer[:300]!r}")
        return answer

    def get(self, path: str) -> Any:
        return json.loads(self.fetch("GET", path))

    def post(self, path: str, value: object) -> Any:
        return json.loads(self.fetch("POST", path, json.dumps(value).encode()))

    def put(self, path: str, value: object) -> None:
        self.fetch("PUT", path, json.dumps(value).encode())
