"""A further node on loopback, started as `ray.cluster_utils` starts one: GCS_ADDRESS CPUS GPUS."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus = sys.argv[1:]
parameters = RayParams(
    gcs_address=address,
    num_cpus=int(cpus),
    num_gpus=int(gpus),
    object_store_memory=400 * 2**20,
    include_log_monitor=False,
    node_manager_port=0,
    dashboard_agent_listen_port=0,
)
node = Node(parameters, head=False)
signal.pause()
