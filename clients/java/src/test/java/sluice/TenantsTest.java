package sluice;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class TenantsTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();

  @Test
  void aTenantIsErased() throws Exception {
    try (var connection = CLUSTER.connect()) {
      CLUSTER.enqueue(NewJob.of("c", "secret").tenant("acme"));
      assertTrue(Tenants.erasure(connection, "acme").isEmpty());
      assertTrue(Tenants.erase(connection, "acme"));
      Cluster.eventually(() -> Tenants.erasure(connection, "acme").orElseThrow().finishedAt() != null);
      assertEquals(1, Tenants.erasure(connection, "acme").orElseThrow().jobs());
      assertEquals(List.of(), CLUSTER.column("select id from sluice.jobs"));
    }
  }
}
