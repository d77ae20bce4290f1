"""HTTP Basic (RFC 7617) and Digest (RFC 7616) authentication.

urllib's handlers repeat a wrong password five times, which locks a camera's account, and accept
only ASCII passwords for Digest.
"""

import base64
import hashlib
import re
import secrets
from dataclasses import dataclass, field

_HASH_NAMES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"([^"]*)"|([^\s,]*))')
_SCHEME_START = re.compile(r"(?:^|,)\s*(?=(?:basic|digest)(?:\s|$))", re.IGNORECASE)


def _get_hash_name(parameters: dict[str, str]) -> str | None:
    return _HASH_NAMES.get(parameters.get("algorithm", "MD5").upper().removesuffix("-SESS"))


@dataclass(repr=False)
class Credentials:
    """A login for one origin, with the last challenge of that origin."""

    username: bytes
    password: bytes
    _scheme: str | None = None
    _parameters: dict[str, str] = field(default_factory=dict)
    _nonce_count: int = 0

    def accept_challenge(self, header_values: list[str]) -> bool:
        """Select Digest over Basic. Returns whether the request should be sent again."""
        offers_basic = False
        for challenge in _SCHEME_START.split(",".join(header_values)):
            scheme, _, text = challenge.partition(" ")
            parameters = {m[1].lower(): m[2] or m[3] or "" for m in _PARAMETER.finditer(text)}
            offers_basic |= scheme.lower() == "basic"
            if scheme.lower() == "digest" and "nonce" in parameters and _get_hash_name(parameters):
                self._scheme, self._parameters, self._nonce_count = "digest", parameters, 0
                return True
        if offers_basic and self._scheme is None:
            self._scheme = "basic"
            return True
        return False

    def create_headers(self, target: str) -> dict[str, str]:
        """The Authorization header of a GET request for `target`; none before a challenge."""
        if self._scheme == "digest":
            return {"Authorization": f"Digest {self._create_digest(target)}"}
        login = base64.b64encode(self.username + b":" + self.password).decode()
        return {"Authorization": f"Basic {login}"} if self._scheme else {}

    def _create_digest(self, target: str) -> str:
        challenge, client_nonce = self._parameters, secrets.token_hex(8)
        self._nonce_count += 1

        # Latin-1 maps each byte to one character, as http.client does for headers.
        def hash_fields(*fields: str) -> str:
            data = ":".join(fields).encode("latin-1")
            return hashlib.new(str(_get_hash_name(challenge)), data).hexdigest()

        username, password = self.username.decode("latin-1"), self.password.decode("latin-1")
        realm, nonce = challenge.get("realm", ""), challenge["nonce"]
        login_hash = hash_fields(username, realm, password)
        if challenge.get("algorithm", "").upper().endswith("-SESS"):
            login_hash = hash_fields(login_hash, nonce, client_nonce)
        quoted = {"username": username, "realm": realm, "nonce": nonce, "uri": target}
        unquoted = {"algorithm": challenge["algorithm"]} if "algorithm" in challenge else {}
        nonces = [nonce]
        if "qop" in challenge:
            unquoted |= {"qop": "auth", "nc": f"{self._nonce_count:08x}"}
            quoted["cnonce"] = client_nonce
            nonces += [unquoted["nc"], client_nonce, "auth"]
        if "opaque" in challenge:
            quoted["opaque"] = challenge["opaque"]
        quoted["response"] = hash_fields(login_hash, *nonces, hash_fields("GET", target))
        fields = {name: f'"{value}"' for name, value in quoted.items()} | unquoted
        return ", ".join(f"{name}={value}" for name, value in fields.items())
