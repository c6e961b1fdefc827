"""The unlock command as a signed HTTP request."""

import asyncio
import hmac
import json
import time
from typing import Literal

from pydantic import HttpUrl

from heartlatch.access.messages import Unlock
from heartlatch.errors import LinkError
from heartlatch.settings import Key, Settings


class Webhook(Settings):
    """One POST for each unlock. It is never repeated or redirected, and is given up at the deadline."""

    type: Literal["webhook"]
    url: HttpUrl
    key_file: Key

    async def run(self) -> None:
        """Wait, since there is no link to keep open."""
        await asyncio.Future()

    async def unlock(self, command: Unlock) -> None:
        """Send the command."""
        import aiohttp

        body = json.dumps({**command.payload(), "door": command.door}).encode()
        signature = hmac.new(self.key_file.secret, body, "sha256").hexdigest()
        headers = {"Content-Type": "application/json", "X-Heartlatch-Signature": f"sha256={signature}"}
        try:
            async with (
                asyncio.timeout(command.deadline - time.monotonic()),
                aiohttp.request(
                    "POST", str(self.url), data=body, headers=headers, allow_redirects=False
                ) as answer,
            ):
                if answer.status >= 300:
                    raise LinkError(f"The webhook at {self.url.host} answered {answer.status}.")
        except (aiohttp.ClientError, OSError) as error:  # the URL is left out, as it may hold a token
            raise LinkError(
                f"The webhook at {self.url.host} did not answer ({type(error).__name__})."
            ) from error

    async def lock(self) -> None:
        """Do nothing, because the receiver times the lock."""
