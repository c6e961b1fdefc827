"""The package that `make deb` has built is installed, upgraded and purged in a fresh Debian."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from heartlatch import __version__
from interop.debian import Debian
from rig.programs import ALICE, ROOT, outcomes, until

BEFORE_THE_PACKAGE = "6da15fd"  # the last commit whose guide installs by hand
PORT = 18830  # for the container's broker
INSTALL = "apt-get install --yes /mnt/heartlatch.deb"
AS_SERVICE = "sudo -u heartlatch heartlatch"
CONFIG = "/etc/heartlatch/heartlatch.toml"
MOVE_BROKER = f"sed -i 's/\\b1883\\b/{PORT}/' {CONFIG} /etc/mosquitto/conf.d/heartlatch.conf"
# No USB port reaches the container, so the sensor is on the broker, with the account that the ACL has for one.
DOOR = f"""
sed -i -e 's|^serial = .*|mqtt = "ecg/lab"\\ntrust_broker = true|' -e '/^format =/d' -e 's/^rate = 500/rate = 250/' \\
    -e 's/^# \\(username\\|password_file\\|\\[console\\|listen\\)/\\1/' {CONFIG}
echo secret >/root/password
mosquitto_passwd -b /etc/mosquitto/heartlatch.passwords sensor-lab secret
mosquitto_passwd -b /etc/mosquitto/heartlatch.passwords reader-front secret
{MOVE_BROKER}
systemctl restart mosquitto
systemctl enable --now heartlatch
{AS_SERVICE} enroll alice --synthetic 0 --badge 1001
"""
EVERYTHING = "find /etc/heartlatch /etc/mosquitto /var/lib/heartlatch* -type f | sort | xargs sha256sum"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shared")
    folder.chmod(0o755)
    (package,) = (ROOT / "dist").glob(f"heartlatch_{__version__}_*.deb")
    shutil.copy(package, folder / "heartlatch.deb")
    return folder


@pytest.fixture
def debian(tmp_path, shared, stack):
    return stack.enter_context(Debian(tmp_path, shared)).start()


def service(debian, name):
    return debian.run(f"systemctl show heartlatch --value --property {name}").strip()


def decisions(debian):
    records = map(json.loads, debian.run(f"{AS_SERVICE} audit --json").splitlines())
    return outcomes(one for one in records if one["event_type"] in {"grant", "deny"})


def visit(debian, seed):
    """Someone shows Alice's badge and touches the sensor. Returns the outcome."""
    since = f"_SYSTEMD_INVOCATION_ID={service(debian, 'InvocationID')}"
    until(lambda: "broker: connected" in debian.run(f"journalctl {since}"), what=debian.journal)
    before = len(decisions(debian))
    debian.run(
        f"heartlatch simulate --sensor front --synthetic {seed} --seconds 20 --speed 4 --badge 1001 "
        "--username sensor-lab --password-file /root/password "
        "--reader-username reader-front --reader-password-file /root/password"
    )
    return until(lambda: decisions(debian)[before:], what=debian.journal)[0]


def exports_process_metrics(debian):
    metrics = debian.run(f"""
        token=$({AS_SERVICE} console token prometheus$RANDOM --monitor)
        exec 3<>/dev/tcp/127.0.0.1/8220
        printf 'GET /metrics HTTP/1.0\\r\\nHost: 127.0.0.1:8220\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' $token >&3
        cat <&3
    """)
    assert "heartlatch_people 1" in metrics
    return "process_resident_memory_bytes" in metrics


def test_a_new_door_from_install_to_purge(debian):
    debian.run(INSTALL)
    assert service(debian, "ActiveState") == "inactive"
    assert "sudo heartlatch init --system" in debian.attempt(f"{AS_SERVICE} init --system").stderr
    debian.run(f"heartlatch init --system\n{MOVE_BROKER}")
    assert debian.attempt("sudo -u nobody cat /etc/heartlatch/mqtt.password").returncode == 1

    probed = debian.run(f"""
        heartlatch simulate --synthetic 0 --seconds 30 --rate 500 --pty /run/sensor >/dev/null 2>&1 &
        until test -e /run/sensor; do sleep 0.1; done
        chgrp dialout /run/sensor; chmod 660 /run/sensor
        {AS_SERVICE} probe /run/sensor --seconds 5
        kill $!
    """)
    assert "[sensors.front]" in probed

    debian.run(DOOR)
    assert [visit(debian, 4), visit(debian, 0)] == ["no_match", "alice"]
    assert "Traceback" not in debian.journal()
    anonymous = debian.attempt(f"mosquitto_pub -h 127.0.0.1 -p {PORT} -t heartlatch/door/front/unlock -m 1")
    assert "not authorised" in anonymous.stderr
    assert exports_process_metrics(debian)

    daemon = service(debian, "MainPID")
    debian.run(f"{INSTALL} --reinstall")
    assert service(debian, "MainPID") not in {daemon, "0"}
    assert visit(debian, 0) == "alice"
    assert debian.run("dpkg --verify heartlatch") == ""

    debian.run("apt-get remove --yes heartlatch")
    assert service(debian, "ActiveState") == "inactive"
    kept = debian.run(EVERYTHING)
    assert "/var/lib/heartlatch/store.key" in kept
    assert "Kept /var/lib/heartlatch." in debian.run("apt-get purge --yes heartlatch")
    assert debian.run(EVERYTHING) == kept
    assert debian.run("find /etc/systemd /usr -name '*heartlatch*'") == ""
    assert not (debian.root / "opt/heartlatch").exists()

    debian.run(f"{INSTALL}\nheartlatch init --system\nsystemctl start heartlatch")
    assert visit(debian, 0) == "alice"
    assert decisions(debian) == ["no_match", "alice", "alice", "alice"]

    # The card dies, and the host is made again from a backup.
    debian.run(f"""
        {AS_SERVICE} backup /tmp/monday.db --with-config
        cp /var/lib/heartlatch/store.key /root
        systemctl stop heartlatch
        rm -r /etc/heartlatch /var/lib/heartlatch*
        mosquitto_passwd -D /etc/mosquitto/heartlatch.passwords heartlatch
        systemctl restart mosquitto
        heartlatch restore /tmp/monday.db --key-file /root/store.key --config-to /etc/heartlatch
        heartlatch init --system
        systemctl start heartlatch
    """)
    assert visit(debian, 0) == "alice"


def install_by_hand(debian, shared):
    """Follow the old guide's own commands. With no network, its Python and libraries are the package's."""
    clone = shared / "clone"
    clone.mkdir()
    archive = subprocess.check_output(
        ["git", "-c", f"safe.directory={ROOT}", "archive", BEFORE_THE_PACKAGE], cwd=ROOT
    )
    subprocess.run(["tar", "--extract"], input=archive, cwd=clone, check=True)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "."], cwd=clone, check=True)
    section = (clone / "docs/install.md").read_text().partition("## 3. Install")[2].partition("## 4.")[0]
    commands = "\n".join(re.findall(r"^    (?!apt-get|systemctl|.*reader-front)(.*)", section, re.MULTILINE))
    commands = commands.replace("-m venv", "-m venv --system-site-packages")
    commands = commands.replace("pip install .", "pip install --no-index --no-deps --ignore-installed *.whl")
    debian.run(f"""
        dpkg-deb --extract /mnt/heartlatch.deb /root/package
        mv /root/package/opt/heartlatch/python /usr/local/python
        rm -r /usr/local/python/lib/python3.*/site-packages/heartlatch*
        PATH=$PATH:/usr/local/python/bin
        cd /mnt/clone
        {commands}
        {DOOR}
    """)


def test_a_door_that_was_installed_by_hand_is_taken_over(debian, shared):
    install_by_hand(debian, shared)
    debian.run("""
        mkdir /etc/systemd/system/heartlatch.service.d
        printf '[Service]\\nNice=1\\n' >/etc/systemd/system/heartlatch.service.d/override.conf
        echo '# Our own line.' | tee -a /etc/mosquitto/heartlatch.acl /etc/udev/rules.d/70-heartlatch.rules
    """)
    assert visit(debian, 0) == "alice"
    assert not exports_process_metrics(debian)  # the old unit hides /proc/stat
    settings = "find /etc/heartlatch /etc/mosquitto /etc/udev -type f | sort | xargs sha256sum"
    before = debian.run(settings)

    cut_short = debian.attempt("head -c 20M /mnt/heartlatch.deb >/root/cut.deb; dpkg --install /root/cut.deb")
    assert (cut_short.returncode, "The old program is now in" in cut_short.stdout) == (1, True)
    assert (debian.root / "opt/heartlatch/pyvenv.cfg").exists()
    assert visit(debian, 0) == "alice"

    debian.run(INSTALL)
    assert debian.run(settings) == before
    assert service(debian, "FragmentPath").endswith("/lib/systemd/system/heartlatch.service")
    assert service(debian, "Nice") == "1"
    assert exports_process_metrics(debian)
    assert debian.run(f"readlink /proc/{service(debian, 'MainPID')}/exe").startswith(
        "/opt/heartlatch/python/"
    )
    assert {"dialout", "gpio"} < set(debian.run("id -Gn heartlatch").split())
    assert visit(debian, 0) == "alice"

    debian.run("rm -r /opt/heartlatch.before-package /usr/local/python")
    debian.stop()
    debian.start().run("systemctl start mosquitto")
    assert visit(debian, 0) == "alice"
    assert decisions(debian) == ["alice"] * 4
    debian.run(f"{AS_SERVICE} audit verify")


def test_an_edited_unit_and_a_broker_that_serves_others_are_left_alone(debian):
    unit = debian.write("/etc/systemd/system/heartlatch.service", "[Service]\nExecStart=/bin/true\n")
    debian.write("/etc/mosquitto/conf.d/house.conf", f"listener {PORT} 127.0.0.1\n")
    before = debian.run("find /etc/mosquitto")
    assert "hides the package's unit" in debian.run(INSTALL)
    assert "Left Mosquitto alone" in debian.run("heartlatch init --system")
    assert debian.run("find /etc/mosquitto") == before
    debian.run("apt-get purge --yes heartlatch")
    assert unit.exists()


def test_the_service_may_open_gpio_with_and_without_raspberry_pi_s_rule(debian):
    """The real udev runs its rules on a chip that exists only as files."""
    debian.run(INSTALL)
    script = debian.write(
        "/root/chip",
        """
        mount -t tmpfs none /sys
        mkdir -p /sys/bus/gpio /sys/devices/gpiochip0
        ln -s ../../bus/gpio /sys/devices/gpiochip0/subsystem
        printf 'MAJOR=254\\nMINOR=0\\nDEVNAME=gpiochip0\\n' >/sys/devices/gpiochip0/uevent
        SYSTEMD_DEVICE_VERIFY_SYSFS=0 udevadm test /sys/devices/gpiochip0 2>&1
        """,
    )
    groups = debian.run("id -G heartlatch").split()
    for deciding in ("70-heartlatch.rules", "99-com.rules"):
        log = debian.run(f"unshare --mount sh -e /root/{script.name}")
        file, group = re.findall(r"([\w-]+\.rules):\d+ GROUP (\d+)", log)[-1]
        assert (file, group in groups) == (deciding, True)
        debian.write("/etc/udev/rules.d/99-com.rules", 'SUBSYSTEM=="gpio", GROUP="gpio", MODE="0660"\n')


def test_the_extras_work_and_authorities_and_time_zones_are_the_host_s(debian):
    debian.run(INSTALL)
    debian.write(
        "/root/check.py",
        "import os, ssl, zoneinfo, amqtt.broker, gpiod, osdp, psycopg\n"
        "assert ssl.create_default_context().get_ca_certs()\n"
        "print(*map(os.path.realpath, (ssl.get_default_verify_paths().cafile, zoneinfo.TZPATH[0])))\n",
    )
    found = debian.run("/opt/heartlatch/python/bin/python3 /root/check.py").split()
    assert found == ["/etc/ssl/certs/ca-certificates.crt", "/usr/share/zoneinfo"]
    recording = ALICE.record(20)
    debian.write("/root/alice.csv", "\n".join(map(str, recording.samples)))
    debian.run(f"""
        cd /root
        heartlatch beats alice.csv --rate {recording.rate} --plot beats.png
        test -s beats.png
        heartlatch enroll alice alice.csv --rate {recording.rate} --state state
    """)
