"""An OpenID provider that is not ours: pyop, over https on loopback. It signs in whoever comes as `user`."""

import json
import threading
from functools import cache

from Cryptodome.PublicKey import RSA
from jwkest.jwk import RSAKey
from pyop.authz_state import AuthorizationState
from pyop.provider import Provider
from pyop.subject_identifier import HashBasedSubjectIdentifierFactory
from pyop.userinfo import Userinfo
from werkzeug import Request, Response
from werkzeug.serving import make_server
from werkzeug.utils import redirect

from tests.portal.provider import CLIENT, SECRET

_PATHS = {
    "issuer": "",
    "authorization_endpoint": "/authorize",
    "token_endpoint": "/token",
    "userinfo_endpoint": "/userinfo",
    "jwks_uri": "/keys",
}


@cache
def _key():
    return RSAKey(key=RSA.generate(2048), alg="RS256", use="sig", kid="1")


class PyopProvider:
    def __init__(self, tls):
        self._server = make_server("127.0.0.1", 0, Request.application(self._answer), True, ssl_context=tls)
        self.issuer = f"https://127.0.0.1:{self._server.port}"
        self.user, self.paths = {}, []
        self.client = {"client_secret": SECRET, "response_types": ["code"], "redirect_uris": []}
        metadata = {name: self.issuer + path for name, path in _PATHS.items()}
        state = AuthorizationState(HashBasedSubjectIdentifierFactory("salt"), access_token_lifetime=30)
        self._pyop = Provider(
            _key(),
            metadata | {"scopes_supported": ["openid", "email"]},
            state,
            {CLIENT: self.client},
            Userinfo({"user": self.user}),
        )
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self._server.shutdown()

    def _answer(self, request):
        pyop, body = self._pyop, request.get_data(as_text=True)
        self.paths.append(request.path)
        match request.path:
            case "/authorize":
                asked = pyop.parse_authentication_request(request.query_string.decode())
                return redirect(pyop.authorize(asked, "user").request(asked["redirect_uri"]))
            case "/token":
                answer = pyop.handle_token_request(body, request.headers).to_dict()
            case "/userinfo":
                answer = pyop.handle_userinfo_request(body, request.headers).to_dict()
            case "/keys":
                answer = pyop.jwks
            case _:
                answer = pyop.provider_configuration.to_dict()
        return Response(json.dumps(answer), mimetype="application/json")
