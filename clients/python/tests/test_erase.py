from cluster import Cluster, eventually

import sluice


def test_a_tenant_is_erased(cluster: Cluster, name: str) -> None:
    connection = cluster.connection
    job = sluice.enqueue(connection, name, tenant=name)
    assert sluice.erasure(connection, name) is None
    assert sluice.erase(connection, name)
    eventually(lambda: [e for e in [sluice.erasure(connection, name)] if e and e.finished_at and e.jobs == 1])
    assert not cluster.rows("select 1 from sluice.jobs where id = %s", job)
