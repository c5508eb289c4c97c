import subprocess
import sys

from tests.support.servers import ROOT


def test_a_site_with_its_own_user_model_and_admin_site():
    """A process can have only one user model."""
    arguments = ["-q", "--ds=tests.admin.people.settings", "tests/admin/people/scenario.py"]

    done = subprocess.run(
        [sys.executable, "-m", "pytest", *arguments], cwd=ROOT, capture_output=True, text=True
    )

    assert "1 passed" in done.stdout, done.stdout + done.stderr
