"""A broker's home folder, and how commands and clients find the broker through it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DEFAULT_PORT = 4222
DEFAULT_CONSOLE_PORT = 4280


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def find(cls, given: str | os.PathLike[str] | None = None) -> Self:
        """The given folder, else `PEERGATE_HOME`, else the user's data folder."""
        chosen = given or os.environ.get("PEERGATE_HOME")
        if not chosen:
            import platformdirs

            chosen = platformdirs.user_data_path("peergate")
        return cls(Path(chosen).expanduser().absolute())

    @property
    def url_file(self) -> Path:
        return self.path / "url"

    @property
    def secret_file(self) -> Path:
        return self.path / "keys" / "root.secret"

    @property
    def ca_file(self) -> Path:
        return self.path / "ca.pem"

    @property
    def ca_key_file(self) -> Path:
        return self.path / "keys" / "ca.key"

    @property
    def local_redis_url(self) -> str:
        """The Redis that `peergate up` runs."""
        from urllib.parse import quote

        return f"unix://{quote(os.fsencode(self.path))}/run/redis.sock"

    def make(self) -> None:
        """An existing folder that holds other things keeps its mode: all that peergate puts in it is private."""
        if not self.path.exists() or not any(self.path.iterdir()):
            make_private(self.path)

    def creds(self, tenant: str, name: str) -> Path:
        return self.path / "creds" / tenant / f"{name}.creds"

    def url(self) -> str | None:
        """Where this home's broker listened when it last ran."""
        try:
            return self.url_file.read_text().strip()
        except OSError:
            return None


def find_url(creds: Path | None = None) -> str:
    """`PEERGATE_URL`, else the home that holds `creds`, else the default home, else the default port."""
    if url := os.environ.get("PEERGATE_URL"):
        return url
    folders = creds.absolute().parents if creds else ()
    if len(folders) > 2 and folders[1].name == "creds" and (url := Home(folders[2]).url()):
        return url
    return Home.find().url() or f"nats://127.0.0.1:{DEFAULT_PORT}"


def find_ca(url: str) -> Path | None:
    """The default home's CA, if `url` is that home's broker. It vouches for no other."""
    if not url.startswith("tls://"):
        return None
    default = Home.find()
    return default.ca_file if default.url() == url and default.ca_file.is_file() else None


def make_private(folder: Path) -> None:
    """Make a folder, or an existing one, its owner's alone."""
    if not folder.parent.exists():
        make_private(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    folder.chmod(0o700)


def write_private(path: Path, content: str | bytes) -> None:
    """Replace a file whole and durably. It, and any folder made for it, is readable by its owner only."""
    import tempfile

    if not path.parent.exists():
        make_private(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(descriptor)
    Path(temporary).replace(path)
    folder_descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder_descriptor)
    finally:
        os.close(folder_descriptor)
