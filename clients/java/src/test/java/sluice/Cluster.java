package sluice;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.net.URLEncoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** A real node on a database of its own. It needs TEST_DATABASE_URL, and scheduler and migrate on the PATH. */
public final class Cluster implements BeforeAllCallback, AfterAllCallback {
  public static final String TOKEN = "a-token-for-the-tests-of-clients";
  private static final URI SERVER =
      URI.create(Objects.requireNonNull(System.getenv("TEST_DATABASE_URL"), "set TEST_DATABASE_URL"));

  private final String database = "client_" + UUID.randomUUID().toString().replace("-", "");
  private String address;
  private Path config;
  private Process node;
  private Connection connection;

  @Override
  public void beforeAll(ExtensionContext context) throws Exception {
    administer("create database " + database + " template template0"); // A session in template1 would stop a copy of that.
    connection = connect();
    try (var free = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      address = "127.0.0.1:" + free.getLocalPort();
    }
    config = Files.createTempFile("sluice", ".yaml");
    Files.writeString(config, "http: {listen: '" + address + "', tokens: [" + TOKEN + "]}\nlog: {level: error}\n");
    run("migrate", "up");
    startNode();
  }

  @Override
  public void afterAll(ExtensionContext context) throws Exception {
    if (node != null) {
      killNode();
    }
    connection.close();
    administer("drop database " + database + " with (force)");
    Files.delete(config);
  }

  public void startNode() throws Exception {
    node = command("scheduler", "run").redirectError(ProcessBuilder.Redirect.INHERIT).start();
    eventually(
        () -> {
          assertTrue(node.isAlive(), "the node has exited");
          try (var ready = URI.create(url() + "/readyz").toURL().openStream()) {
            return true;
          } catch (IOException e) {
            return false;
          }
        });
  }

  public void killNode() throws InterruptedException {
    node.destroyForcibly().waitFor();
  }

  public void run(String... words) throws Exception {
    var process = command(words).redirectErrorStream(true).start();
    var output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertEquals(0, process.waitFor(), output);
  }

  public String url() {
    return "http://" + address;
  }

  public String databaseUrl() {
    return SERVER.resolve("/" + database) + (SERVER.getRawQuery() == null ? "" : "?" + SERVER.getRawQuery());
  }

  public String jdbcUrl() {
    return jdbcUrl("/" + database);
  }

  public Connection connect() throws SQLException {
    return connect("/" + database);
  }

  /** Points a worker at the node, with a short heartbeat and no grace. */
  public Worker.Builder reach(Worker.Builder worker) {
    return worker.url(url()).token(TOKEN).heartbeat(Duration.ofSeconds(6)).grace(Duration.ZERO);
  }

  public long enqueue(NewJob job) throws SQLException {
    return Jobs.enqueue(connection, job);
  }

  /** Returns the first column of each row. */
  public List<String> column(String query, Object... values) throws SQLException {
    try (var statement = connection.prepareStatement(query)) {
      for (int i = 0; i < values.length; i++) {
        statement.setObject(i + 1, values[i]);
      }
      var column = new ArrayList<String>();
      try (var rows = statement.executeQuery()) {
        while (rows.next()) {
          column.add(rows.getString(1));
        }
      }
      return column;
    }
  }

  public JsonNode job(long id) throws Exception {
    return Json.MAPPER.readTree(column("select to_jsonb(j) from sluice.jobs j where id = ?", id).get(0));
  }

  public JsonNode awaitFinal(long id) throws Exception {
    eventually(() -> job(id).hasNonNull("final_state"));
    return job(id);
  }

  public List<String> events(long id) throws SQLException {
    return column("select type from sluice.events where job_id = ? order by id", id);
  }

  public void assertReason(long id, String event, String part) throws Exception {
    eventually(() -> events(id).contains(event));
    var reason = column("select reason from sluice.events where job_id = ? and type = ? order by id", id, event).get(0);
    assertTrue(reason.contains(part), reason);
  }

  public static void eventually(Callable<Boolean> condition) throws Exception {
    var deadline = Instant.now().plusSeconds(60);
    while (!condition.call()) {
      assertTrue(Instant.now().isBefore(deadline), "it did not happen within a minute");
      Thread.sleep(50);
    }
  }

  private ProcessBuilder command(String... words) {
    var command = new ArrayList<>(List.of(words));
    command.addAll(List.of("--config", config.toString(), "--database-url", databaseUrl()));
    return new ProcessBuilder(command);
  }

  private static void administer(String sql) throws SQLException {
    try (var admin = connect(SERVER.getRawPath());
        var statement = admin.createStatement()) {
      statement.execute(sql);
    }
  }

  private static Connection connect(String path) throws SQLException {
    return DriverManager.getConnection(jdbcUrl(path));
  }

  private static String jdbcUrl(String path) {
    var login = Objects.requireNonNullElse(SERVER.getUserInfo(), "postgres").split(":", 2);
    var password = login.length == 2 ? login[1] : "";
    var host = SERVER.getRawAuthority().replaceFirst(".*@", "");
    return "jdbc:postgresql://" + host + path + "?user=" + URLEncoder.encode(login[0], UTF_8) + "&password=" + URLEncoder.encode(password, UTF_8);
  }
}
