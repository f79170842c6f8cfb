"""What the environment decides."""

import secrets
from pathlib import Path

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """Read from EVOTUNE_HOME, EVOTUNE_STORAGE and so on."""

    model_config = SettingsConfigDict(env_prefix="EVOTUNE_", env_ignore_empty=True)

    home: Path = Field(default_factory=lambda: Path.home() / ".evotune")
    storage: str | None = None
    address: str | None = None
    # What Ray on this machine may use; by default, all that it finds.
    cpus: int | None = Field(default=None, ge=1)
    gpus: int | None = Field(default=None, ge=0)

    def path(self, name: str) -> Path:
        """A place in the home folder, which only its owner can enter."""
        home = self.home.expanduser().absolute()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        return home / name

    def token_file(self) -> Path:
        """The token of every Ray that evotune starts here. It lasts, so a browser logs in once."""
        path = self.path("token")
        if not path.exists():
            draft = self.path(f"token-{secrets.token_hex(4)}")
            draft.touch(mode=0o600)
            draft.write_text(secrets.token_hex(32))
            try:
                path.hardlink_to(draft)
            except FileExistsError:
                pass  # Another command made it first.
            finally:
                draft.unlink()
        return path
