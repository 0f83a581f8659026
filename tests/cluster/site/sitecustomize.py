"""Tell every Ray process on a test host that host's address.

Even with --node-ip-address, `ray start` and Ray's agents look for their address by connecting to a public DNS server.
Ray's only setting against that also forbids a second node.
"""

import os

import wrapt


@wrapt.when_imported("ray._private.services")
def give_the_address(services):
    assert services.node_ip_address_from_perspective, "this version of Ray finds its address in another way"
    services.node_ip_address_from_perspective = lambda *_: os.environ["HOST_ADDRESS"]
