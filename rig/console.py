"""A daemon with its console on, and a program that calls it."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple

from heartlatch.daemon.web.console.accounts import Accounts
from heartlatch.store import Store
from heartlatch.testing.programs import free_port
from rig.programs import Daemon

OPERATOR, PASSWORD = "olga", "correct horse battery"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)


class Console(Daemon):
    """Has an operator and a program's token. `toml` may add to the console's table."""

    def __init__(self, folder, toml, tls=None):
        self.port, self._tls = free_port(), tls
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(folder, f'console.listen = "127.0.0.1:{self.port}"\n{toml}')
        with Store.open(self.state) as store:
            Accounts(store).set_password(OPERATOR, PASSWORD, "test")
            self.bearer = {"Authorization": f"Bearer {Accounts(store).issue_token('script', 'test')[1]}"}

    def connect(self):
        if self._tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self._tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, method, path, body=None, headers=None):
        """A request with no credentials but those in `headers`."""
        with closing(self.connect()) as connection:
            connection.request(
                method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {}
            )
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode())

    def call(self, method, path, body=None):
        return self.send(method, f"/api/{path}", body, self.bearer)

    def get(self, path):
        answer = self.call("GET", path)
        assert answer.status == 200, answer.text
        return answer.json

    def log_in(self, name=OPERATOR, password=PASSWORD, headers=None):
        return self.send("POST", "/api/login", {"name": name, "password": password}, headers)


def cookie_of(answer):
    return {"Cookie": answer.headers["Set-Cookie"].partition(";")[0]}
