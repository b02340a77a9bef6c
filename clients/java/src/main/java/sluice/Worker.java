package sluice;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.net.http.HttpRequest;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** A pull worker. It claims as many attempts as it has room for, and drains when it is closed. */
public final class Worker implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Worker.class);
  private static final int MOST_IN_A_CLAIM = 1000;
  private static final Duration TIME_TO_ANSWER = Duration.ofSeconds(10);
  private static final Duration TIME_TO_HAND_BACK = Duration.ofSeconds(4);

  private final Node node;
  private final String token;
  private final ObjectNode settings;
  private final Map<String, Handler> handlers;
  private final int concurrency;
  private final Duration heartbeat;
  private final Duration wait;
  private final Duration grace;

  private final Set<Execution> running = new HashSet<>();
  private final ExecutorService threads;
  private final Thread claimer = new Thread(this::claimUntilStopped, "sluice-claims");
  private volatile RuntimeException failure;

  private Worker(Builder builder) {
    node = new Node(builder.url);
    token = builder.token;
    settings = builder.settings.deepCopy().set("capabilities", Json.tree(builder.handlers.keySet()));
    settings.put("instance", UUID.randomUUID().toString());
    handlers = Map.copyOf(builder.handlers);
    concurrency = builder.concurrency;
    heartbeat = builder.heartbeat;
    wait = builder.wait;
    grace = builder.grace;
    claimer.setDaemon(false);
    var count = new AtomicInteger();
    threads =
        Executors.newCachedThreadPool(
            task -> {
              var thread = new Thread(task, "sluice-" + count.incrementAndGet());
              thread.setDaemon(true);
              return thread;
            });
  }

  /** Begins to describe a worker. Processes that use one name are one worker. */
  public static Builder named(String name) {
    Versions.requireJackson();
    return new Builder(name);
  }

  /** Stops claiming, gives attempts the grace to finish, and hands back those that are left. */
  @Override
  public void close() {
    claimer.interrupt();
    try {
      claimer.join();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Makes the first claim here, so that wrong settings stop an application as it starts. */
  private void start() throws InterruptedException {
    try {
      begin(node.callOnce(claim(concurrency, Duration.ZERO)));
    } catch (IOException e) {
      LOG.warn("no node answers yet: {}", e.toString());
    }
    claimer.start();
  }

  private void claimUntilStopped() {
    try {
      while (true) {
        try {
          begin(node.call(claim(awaitRoom(), wait), () -> {}));
        } catch (VirtualMachineError e) {
          Node.awaitMemory();
        }
      }
    } catch (InterruptedException e) {
      LOG.debug("the worker is closing");
    } catch (RuntimeException | LinkageError e) {
      failure = e instanceof RuntimeException unchecked ? unchecked : new IllegalStateException("the worker cannot go on", e);
      LOG.error("the worker stops, and takes no more jobs until it is started again", e);
    }
    drain();
  }

  private HttpRequest claim(int room, Duration open) {
    var claim = settings.deepCopy().put("max", Math.min(room, MOST_IN_A_CLAIM));
    claim.put("wait", Json.duration(open)).put("heartbeat", Json.duration(heartbeat));
    return node.request("v1/claims", token, claim, open.plus(TIME_TO_ANSWER));
  }

  private int awaitRoom() throws InterruptedException {
    synchronized (running) {
      while (running.size() >= concurrency) {
        running.wait();
      }
      return concurrency - running.size();
    }
  }

  private void begin(JsonNode answer) {
    for (var claimed : answer.path("attempts")) {
      var execution = new Execution(new Link(node, claimed, threads), handlers.get(claimed.path("capability").asText()), heartbeat);
      Runnable release = () -> release(execution);
      synchronized (running) {
        running.add(execution);
      }
      execution.start(threads, release);
    }
  }

  private void release(Execution execution) {
    synchronized (running) {
      running.remove(execution);
      running.notifyAll();
    }
  }

  private void drain() {
    var handBacks = new ArrayList<Callable<Void>>();
    boolean anyMayExit = forsakeThoseThatExit();
    for (var execution : outlastGrace()) {
      if (anyMayExit && !execution.isConcluded()) {
        execution.forsake();
        continue;
      }
      handBacks.add(
          () -> {
            execution.abandon();
            return null;
          });
    }
    try {
      threads.invokeAll(handBacks, TIME_TO_HAND_BACK.toMillis(), TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      LOG.warn("attempts may not have been handed back: they run again once their heartbeat is missed");
    }
    threads.shutdown();
  }

  /** Returns true if some other thread has called System.exit, which any handler may have asked it to. */
  private boolean forsakeThoseThatExit() {
    var exiting = Exit.callers();
    synchronized (running) {
      var culprits = running.stream().filter(execution -> execution.exits(exiting)).toList();
      culprits.forEach(Execution::forsake);
      culprits.forEach(running::remove);
      return culprits.size() < exiting.size();
    }
  }

  /** Returns the attempts that are still running after the grace. */
  private List<Execution> outlastGrace() {
    long end = System.nanoTime() + grace.toNanos();
    synchronized (running) {
      if (!running.isEmpty()) {
        LOG.info("draining: {} attempts have {} s to finish", running.size(), grace.toSeconds());
      }
      while (!running.isEmpty() && end - System.nanoTime() > 0) {
        try {
          TimeUnit.NANOSECONDS.timedWait(running, end - System.nanoTime());
        } catch (InterruptedException e) {
          LOG.debug("the worker is closing already");
        }
      }
      return List.copyOf(running);
    }
  }

  /** A worker's handlers and settings. The node checks the settings, and has the defaults of those that are left out. */
  public static final class Builder {
    private final ObjectNode settings = Json.object();
    private final Map<String, Handler> handlers = new LinkedHashMap<>();
    private String url = environment("SLUICE_URL", "http://localhost:8080");
    private String token = environment("SLUICE_TOKEN", "");
    private int concurrency = 10;
    private Duration heartbeat = Duration.ofSeconds(30);
    private Duration wait = Duration.ofSeconds(20);
    private Duration grace = Duration.ofSeconds(25);

    private Builder(String name) {
      settings.put("worker", name);
    }

    /** Has handler do the jobs of a capability. */
    public Builder handle(String capability, Handler handler) {
      if (handlers.putIfAbsent(capability, Objects.requireNonNull(handler)) != null) {
        throw new IllegalArgumentException("the capability " + capability + " has a handler already: a worker has one for each");
      }
      return this;
    }

    /** Sets the address of any node, in place of SLUICE_URL. */
    public Builder url(String url) {
      this.url = url;
      return this;
    }

    /** Sets a token with the scope work, in place of SLUICE_TOKEN. */
    public Builder token(String token) {
      this.token = token.strip();
      return this;
    }

    /** Sets how many attempts this process runs at once. */
    public Builder concurrency(int concurrency) {
      if (concurrency < 1) {
        throw new IllegalArgumentException("concurrency is " + concurrency + ": use 1 or more");
      }
      this.concurrency = concurrency;
      return this;
    }

    /** Sets how long this process may be silent before its attempts run elsewhere. */
    public Builder heartbeat(Duration heartbeat) {
      this.heartbeat = heartbeat;
      return this;
    }

    /** Sets how long a claim stays open. Keep it below the idle timeout of any proxy. */
    public Builder claimWait(Duration wait) {
      this.wait = wait;
      return this;
    }

    /** Sets how long attempts have to finish once the worker is closed. */
    public Builder grace(Duration grace) {
      this.grace = grace;
      return this;
    }

    public Builder timeout(Duration timeout) {
      settings.put("timeout", Json.duration(timeout));
      return this;
    }

    public Builder maxAttempts(int attempts) {
      Json.objectIn(settings, "retry").put("max_attempts", attempts);
      return this;
    }

    /** Sets the waits between retries. kind is fixed, exponential or exponential_jitter. */
    public Builder backoff(String kind, Duration delay, Duration maxDelay) {
      var retry = Json.objectIn(settings, "retry").put("backoff", kind);
      retry.put("delay", Json.duration(delay)).put("max_delay", Json.duration(maxDelay));
      return this;
    }

    public Builder tenants(List<String> tenants) {
      settings.set("tenants", Json.tree(tenants));
      return this;
    }

    public Builder priority(int priority) {
      settings.put("priority", priority);
      return this;
    }

    public Builder weight(int weight) {
      settings.put("weight", weight);
      return this;
    }

    /** Limits the attempts at once over all processes. */
    public Builder limitConcurrency(int concurrency) {
      Json.objectIn(settings, "limit").put("concurrency", concurrency);
      return this;
    }

    /** Limits the starts over all processes, as in {@code 100/s}. */
    public Builder limitRate(String rate) {
      Json.objectIn(settings, "limit").put("rate", rate);
      return this;
    }

    public Builder outageWait(Duration wait) {
      settings.putObject("outage").put("wait", Json.duration(wait));
      return this;
    }

    /**
     * Starts a worker in the background. If no node answers, it keeps trying.
     *
     * @throws RefusedException if a node will not have this worker
     */
    public Worker start() throws InterruptedException {
      if (handlers.isEmpty()) {
        throw new IllegalStateException("the worker has no capability: give it one with handle");
      }
      if (!token.matches("[ -~]*")) {
        throw new IllegalArgumentException("token has a character that no header can carry: use printable ASCII");
      }
      var worker = new Worker(this);
      worker.start();
      return worker;
    }

    /**
     * Works until the JVM is told to stop, as by SIGTERM, and then drains.
     *
     * @throws RefusedException if a node will not have this worker, now or later
     */
    public void run() throws InterruptedException {
      try (var worker = start()) {
        Runtime.getRuntime().addShutdownHook(new Thread(worker::close, "sluice-drain"));
        worker.claimer.join();
        if (worker.failure != null) {
          throw worker.failure;
        }
      }
    }

    private static String environment(String name, String otherwise) {
      var value = System.getenv(name);
      return value == null || value.isBlank() ? otherwise : value.strip();
    }
  }
}
