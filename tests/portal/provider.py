"""A small OpenID provider on loopback. It checks the client's secret and PKCE, and can misbehave."""

import base64
import hashlib
import json
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "ftran", "client-secret"


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_address[1]}"
        self.key = self.signing_key = new_key()
        self.claims = {}
        self.codes = {}
        self.token_page = None
        self.user_info, self.metadata, self.moved_keys = None, {}, "/keys"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, url = self.server, urlsplit(self.path)
        if url.path == "/authorize":
            asked, code = dict(parse_qsl(url.query)), secrets.token_hex()
            provider.codes[code] = asked
            back = f"{asked['redirect_uri']}?{urlencode({'code': code, 'state': asked['state']})}"
            self._answer(302, {}, Location=back)
        elif url.path == "/userinfo":
            self._answer(200 if provider.user_info else 500, provider.user_info)
        elif url.path == "/old_keys":
            self._answer(302, {}, Location=provider.moved_keys)
        elif url.path == "/keys":
            self._answer(200, {"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            metadata = {name: provider.issuer + path for name, path in (paths | {"issuer": ""}).items()}
            self._answer(
                200, metadata | {"id_token_signing_alg_values_supported": ["ES256"]} | provider.metadata
            )

    def do_POST(self):
        provider = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if provider.token_page:
            return self._answer(*provider.token_page)
        asked = provider.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
        expected = {
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
            "redirect_uri": form["redirect_uri"],
        }
        login = "Basic " + base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        if not expected.items() <= asked.items() or self.headers["Authorization"] != login:
            return self._answer(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": provider.issuer, "aud": CLIENT, "iat": now, "exp": now + 60, "nonce": asked["nonce"]}
        id_token = jwt.encode({"alg": "ES256", "kid": "1"}, claims | provider.claims, provider.signing_key)
        self._answer(200, {"access_token": "a", "token_type": "Bearer", "id_token": id_token})

    def _answer(self, status, body, **headers):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (
            headers | {"Content-Type": "application/json", "Content-Length": len(content)}
        ).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
