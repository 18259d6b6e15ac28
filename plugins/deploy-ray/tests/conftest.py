"""A local Ray that talks to nothing but loopback."""

import os
import tempfile
from pathlib import Path

import pytest
from huggingface_hub import constants

from tests.support import ROOT

# Ray reads these as it is imported. The first keeps it on 127.0.0.1; otherwise it finds its own address
# by opening a socket towards a public DNS server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# By default Ray's workers yield to every other process, and starve beside the rest of CI.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112


@pytest.fixture(scope="session")
def cluster():
    import ray
    from ray import serve

    def keep_replicas_on_loopback():
        """Each replica opens a gRPC port on every interface, and Ray has no setting for that."""
        from ray.serve._private import replica

        bind = replica.add_port_to_grpc_server
        replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")

    # A short folder, since Ray keeps Unix sockets in it.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        pytest.MonkeyPatch.context() as patch,
    ):
        # Even with usage statistics off, Ray asks the cloud metadata addresses which cloud it is on,
        # unless this file in the home folder tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        patch.setenv("HOME", home)
        patch.setenv("HF_HOME", constants.HF_HOME)
        about = Path(home, "site", "other-1.dist-info")
        about.mkdir(parents=True)
        (about / "METADATA").write_text("Name: other\nVersion: 1\n")
        (about / "entry_points.txt").write_text("[socore.plugins]\nother = tests.server.other_dialect\n")
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, (about.parent, ROOT))), prepend=os.pathsep)
        patch.setenv("OMP_NUM_THREADS", "1")
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=100 * 2**20,
            runtime_env={"worker_process_setup_hook": keep_replicas_on_loopback},
            _temp_dir=home,
        )
        try:
            yield
        finally:
            serve.shutdown()
            ray.shutdown()
