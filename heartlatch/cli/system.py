"""What `heartlatch init --system` does to a host that has the Debian package. It overwrites no file."""

import os
import re
import secrets
import shutil
import subprocess
from pathlib import Path

from heartlatch.errors import ConfigError

CONFIG = Path("/etc/heartlatch/heartlatch.toml")
STATE = Path("/var/lib/heartlatch")
_USER = "heartlatch"
_PASSWORD = CONFIG.with_name("mqtt.password")
_TEMPLATES = Path("/usr/share/heartlatch")
_BROKER = Path("/etc/mosquitto")
_BROKER_CONFIG = _BROKER / "conf.d/heartlatch.conf"
_BROKER_PASSWORDS = _BROKER / "heartlatch.passwords"
_BROKER_ACL = _BROKER / "heartlatch.acl"
_ACCESS_SETTING = re.compile(
    r"^\s*(listener|port|bind_address|connection|allow_anonymous|password_file|acl_file|\w*plugin)\s",
    re.MULTILINE,
)


def check_host() -> None:
    """Stop with advice unless this host can be set up."""
    if not _TEMPLATES.is_dir():
        raise ConfigError("--system needs heartlatch's Debian package. docs/install.md says how to build it.")
    if os.geteuid() != 0:
        raise ConfigError("--system needs root. Run: sudo heartlatch init --system")


def set_up(starter: str) -> list[str]:
    """Make what is missing of the configuration, the state folders and the broker's account, and say what was done."""
    from heartlatch.daemon.config import Config

    CONFIG.parent.mkdir(exist_ok=True)
    with_login = re.sub(r"^# (username|password_file) =", r"\1 =", starter, flags=re.MULTILINE)
    report = [f"Wrote {CONFIG}." if _create(CONFIG, with_login) else f"Kept {CONFIG}."]
    site = Config.load(CONFIG, read_keys=False)
    uses_password = site.mqtt is not None and site.mqtt.password_file == _PASSWORD
    if uses_password:
        _create(_PASSWORD, f"{secrets.token_hex(16)}\n")

    # `restore` leaves these files to root alone.
    _give(CONFIG.parent, "root", _USER, 0o755)
    for file in (CONFIG, *site.named_files):
        if file.resolve().is_relative_to(CONFIG.parent) and file.exists():
            _give(file, "root", _USER, 0o640)
    for folder in (STATE, STATE.with_name(f"{STATE.name}-ledger")):
        folder.mkdir(0o700, exist_ok=True)
        _run("chown", "--recursive", f"{_USER}:", folder)
    return [*report, _set_up_broker()] if uses_password else report


def _set_up_broker() -> str:
    """Give the daemon its account on this host's Mosquitto, unless that already serves something else."""
    from heartlatch.settings import read_secret

    if not (_BROKER_CONFIG.parent.is_dir() and shutil.which("mosquitto_passwd")):
        return "Mosquitto is not installed. Install it and run this again, or change or remove [mqtt]."
    if not _BROKER_CONFIG.exists():
        for file in (*_BROKER.glob("mosquitto.conf"), *_BROKER.glob("conf.d/*.conf")):
            if _ACCESS_SETTING.search(file.read_text(errors="replace")):
                return (
                    f"Left Mosquitto alone, since {file} already sets it up. Give it the user {_USER}, with "
                    f"the password in {_PASSWORD} and the topics in {_TEMPLATES}/mosquitto.acl."
                )
    if _create(_BROKER_ACL, (_TEMPLATES / "mosquitto.acl").read_text()):
        _give(_BROKER_ACL, "mosquitto", "mosquitto", 0o600)
    _create(_BROKER_PASSWORDS, "")
    # It asks twice. On the command line, every user could read the password.
    _run("mosquitto_passwd", _BROKER_PASSWORDS, _USER, answers=f"{read_secret(_PASSWORD)}\n" * 2)
    _give(_BROKER_PASSWORDS, "mosquitto", "mosquitto", 0o600)
    if _create(_BROKER_CONFIG, (_TEMPLATES / "mosquitto.conf").read_text()):
        _BROKER_CONFIG.chmod(0o644)
    if Path("/run/systemd/system").is_dir():
        _run("systemctl", "try-restart", "mosquitto.service")
    return f"Mosquitto has the account {_USER}, and its topics are in {_BROKER_ACL}."


def _create(file: Path, text: str) -> bool:
    """Write a file that only root can read, unless it exists."""
    try:
        file.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False
    file.write_text(text)
    return True


def _give(path: Path, user: str, group: str, mode: int) -> None:
    shutil.chown(path, user, group)
    path.chmod(mode)


def _run(*command: str | Path, answers: str = "") -> None:
    done = subprocess.run(command, input=answers, capture_output=True, text=True, check=False)  # noqa: S603
    if done.returncode:
        raise ConfigError(f"{command[0]} failed: {done.stderr.strip()} Mend that, and run this again.")
