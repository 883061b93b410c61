"""Encrypts what only the fleet may read, with keys derived from `SWARM_SECRET_KEY`."""

import base64
import hmac

from cryptography.fernet import Fernet, InvalidToken

from swarm.errors import Unauthorized


class Seal:
    """Each purpose has its own key, so that a text sealed for one is useless for another."""

    def __init__(self, secret_key: str, purpose: str) -> None:
        key = hmac.digest(secret_key.encode(), purpose.encode(), "sha256")
        self._fernet = Fernet(base64.urlsafe_b64encode(key))
        self._purpose = purpose

    def seal(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def open(self, sealed: str, max_age_seconds: int | None = None) -> str:
        try:
            return self._fernet.decrypt(sealed.encode(), max_age_seconds).decode()
        except InvalidToken:
            raise Unauthorized(f"The {self._purpose} has expired, or is from another SWARM_SECRET_KEY.") from None
