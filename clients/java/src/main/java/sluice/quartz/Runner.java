package sluice.quartz;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.sql.SQLException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import org.quartz.JobPersistenceException;
import org.quartz.Trigger;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;
import org.quartz.spi.TriggerFiredBundle;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * This JVM's runs. One thread records those that have ended and fires more, and another checks in for them all.
 * It fires only for threads that are free, since nobody can tell whether a dead JVM had begun a run.
 * Quartz's own threads only take from a queue and add to one, and never wait for the database.
 */
final class Runner {
  private static final Logger LOG = LoggerFactory.getLogger(Runner.class);
  private static final long POLL_MILLIS = 200;
  private static final long CHECK_IN_MILLIS = 1000;
  private static final long RETRY_MILLIS = 20;
  private static final long SHUTDOWN_MILLIS = 10_000;
  /** Runs that are fired together get this long to end, so that short ones share the next transaction too. */
  private static final long GATHER_NANOS = MILLISECONDS.toNanos(5);
  private static final int MOST_IN_A_BATCH = 250;
  /** Quartz hands everything that is due to a pool of unknown size. This is the most that one has at a time. */
  private static final int UNSIZED_POOL = 1000;

  private final Database database;
  private final Firings firings;
  private final Logs logs;
  private final SchedulerSignaler signaler;
  private final String name;
  private final int threads;
  /** Is false under a {@link Direct}, whose caller says when a trigger fires. */
  private final boolean fires;
  private final CountDownLatch finished = new CountDownLatch(1);

  // A run is in one of these three.
  private final Deque<Run> ready = new ArrayDeque<>();
  private final Map<String, Run> running = new HashMap<>();
  private final List<Run> ended = new ArrayList<>();
  /** Those of the last turn that have yet to end. */
  private final Set<Run> awaited = new HashSet<>();

  private boolean started;
  /** Quartz has asked for triggers, so its plugins have started and its pool has threads. */
  private boolean asked;
  private boolean active;
  private boolean closed;
  private boolean woken;
  /** A transaction that may fire is under way. */
  private boolean firing;
  private volatile int process;

  Runner(Database database, Firings firings, SchedulerSignaler signaler, String name, int poolSize, boolean fires) {
    this.database = database;
    this.firings = firings;
    logs = new Logs(database);
    this.signaler = signaler;
    this.name = name;
    this.fires = fires;
    threads = poolSize > 0 ? poolSize : UNSIZED_POOL;
  }

  /** Begins to fire. interrupt is given the id of each run whose job is cancelled. */
  void start(Consumer<String> interrupt) throws JobPersistenceException {
    process = firings.checkIn(List.of(), false).process();
    synchronized (this) {
      if (!started) {
        started = true;
        spawn("firing", this::work);
        spawn("check-in", () -> checkIn(interrupt));
      }
    }
    setActive(true);
  }

  synchronized void setActive(boolean active) {
    this.active = active;
    wake();
  }

  synchronized boolean isActive() {
    return active;
  }

  synchronized void wake() {
    woken = true;
    notifyAll();
  }

  /** Looks for due triggers at once if this one would otherwise be late. */
  void expect(Trigger trigger) {
    var next = trigger.getNextFireTime();
    if (next != null && next.getTime() < System.currentTimeMillis() + POLL_MILLIS) {
      wake();
    }
  }

  /** Records what has ended. Runs that are still going are kept alive, and recorded if the database can be reached then. */
  void close() {
    try {
      long end = System.nanoTime() + MILLISECONDS.toNanos(SHUTDOWN_MILLIS);
      synchronized (this) {
        closed = true;
        setActive(false);
        if (!started) {
          release();
          return;
        }
        waitFor(end - System.nanoTime(), () -> !firing && ready.isEmpty() && ended.isEmpty());
        if (!running.isEmpty()) {
          return;
        }
      }
      if (!finished.await(end - System.nanoTime(), NANOSECONDS)) {
        LOG.warn("{} shuts down with runs whose ends are not recorded: they will count as cut off", name);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Shows the next runs. They stay in the queue, since Quartz forgets what it has acquired when it shuts down. */
  synchronized List<OperableTrigger> peek(int most) {
    if (!asked) {
      asked = true;
      wake();
    }
    var triggers = new ArrayList<OperableTrigger>();
    if (active) {
      ready.stream().limit(most).forEach(run -> triggers.add(run.due));
    }
    return triggers;
  }

  /** Returns null if the run has been handed back meanwhile. */
  synchronized TriggerFiredBundle begin(String id) {
    for (var each = ready.iterator(); active && each.hasNext(); ) {
      var run = each.next();
      if (run.id().equals(id)) {
        each.remove();
        running.put(id, run);
        return run.bundle();
      }
    }
    return null;
  }

  /** Fires a trigger on the caller's thread, and begins its run. Returns null if it may not fire. */
  TriggerFiredBundle fire(OperableTrigger trigger) throws JobPersistenceException {
    var runs = isActive() ? firings.fire(process, trigger, this::handBack) : List.<Run>of();
    if (runs.isEmpty()) {
      return null;
    }
    var run = runs.get(0);
    trigger.setFireInstanceId(run.id());
    synchronized (this) {
      running.put(run.id(), run);
    }
    return run.bundle();
  }

  /** Waits a while for the end of a run to be recorded. */
  synchronized void awaitRecord(String id) throws InterruptedException {
    waitFor(MILLISECONDS.toNanos(SHUTDOWN_MILLIS), () -> ended.stream().noneMatch(run -> run.id().equals(id)));
  }

  /** Returns a run that has begun and not ended, or null. */
  synchronized Run find(String id) {
    return running.get(id);
  }

  void end(String id, CompletedExecutionInstruction instruction) {
    var run = find(id);
    if (run == null) {
      return;
    }
    try {
      run.conclude(instruction);
    } finally {
      synchronized (this) {
        running.remove(id);
        ended.add(run);
        awaited.remove(run);
        woken = true;
        if (awaited.isEmpty()) {
          notifyAll();
        }
      }
    }
  }

  private void work() {
    long failingSince = 0;
    long nextAt = 0;
    while (true) {
      try {
        if (!await(nextAt)) {
          break;
        }
        nextAt = turn(failingSince != 0);
        failingSince = 0;
      } catch (Throwable e) { // Even a full heap passes, and without this thread nothing would fire again.
        long now = System.currentTimeMillis();
        if (failingSince == 0) {
          failingSince = now;
          report(e);
        } else if (isClosed() && now - failingSince > SHUTDOWN_MILLIS) {
          break;
        }
        nextAt = now + POLL_MILLIS;
      }
    }
    release();
  }

  /** Waits until a time or until something happens, and says whether there is anything left to do. */
  private synchronized boolean await(long until) throws InterruptedException {
    waitFor(GATHER_NANOS, awaited::isEmpty);
    awaited.clear();
    waitFor(MILLISECONDS.toNanos(Math.min(POLL_MILLIS, until - System.currentTimeMillis())), () -> woken);
    woken = false;
    while (!active && !ready.isEmpty()) {
      handBack(ready.removeFirst());
    }
    return !closed || !running.isEmpty() || !ended.isEmpty();
  }

  private synchronized void waitFor(long nanos, BooleanSupplier condition) throws InterruptedException {
    long end = System.nanoTime() + nanos;
    while (!condition.getAsBoolean() && end - System.nanoTime() > 0) {
      NANOSECONDS.timedWait(this, end - System.nanoTime());
    }
  }

  private synchronized void handBack(Run run) {
    run.instruction = "hand_back";
    ended.add(run);
  }

  /**
   * Records what has ended, fills the free threads, and returns when to look again.
   * After a failure it does only the first, which a trigger that cannot fire must not hold up.
   */
  private long turn(boolean failing) throws JobPersistenceException {
    List<Run> ending;
    int room;
    synchronized (this) {
      ending = List.copyOf(ended);
      room = asked && active && (!failing || ending.isEmpty()) ? Math.min(threads - running.size() - ready.size(), MOST_IN_A_BATCH) : 0;
      if (room == 0 && ending.isEmpty()) {
        return Long.MAX_VALUE;
      }
      firing = true;
    }
    try {
      logs.storeAll(ending);
      var turn = firings.turn(process, ending, room, fires, this::handBack);
      var recorded = new HashSet<>(ending);
      recorded.removeIf(run -> turn.busy().contains(run.jobId));
      synchronized (this) {
        ended.removeAll(recorded);
        ready.addAll(turn.runs());
        awaited.addAll(turn.runs());
      }
      if (!turn.runs().isEmpty()) {
        signaler.signalSchedulingChange(0);
      }
      return turn.busy().isEmpty() ? turn.nextAt() : Math.min(turn.nextAt(), System.currentTimeMillis() + RETRY_MILLIS);
    } finally {
      synchronized (this) {
        firing = false;
        notifyAll();
      }
    }
  }

  private void checkIn(Consumer<String> interrupt) {
    // Others may have been cut off from the database when this JVM was, so they get a heartbeat's time to be heard again.
    long reapFrom = System.nanoTime();
    Set<String> interrupted = new HashSet<>();
    boolean failing = false;
    while (finished.getCount() > 0) {
      try {
        if (finished.await(CHECK_IN_MILLIS, MILLISECONDS)) {
          return;
        }
        var runs = all();
        if (runs.isEmpty() && !isActive()) {
          continue;
        }
        var standing = firings.checkIn(runs, isActive() && System.nanoTime() - reapFrom >= 0);
        process = standing.process();
        failing = false;
        interrupted.removeIf(id -> find(id) == null);
        for (var run : runs) {
          if (standing.over().contains(run.jobId) && find(run.id()) != null && interrupted.add(run.id())) {
            spawn("interrupt", () -> interrupt.accept(run.id()));
          }
        }
        logs.storeSome(runs);
      } catch (Throwable e) {
        reapFrom = System.nanoTime() + MILLISECONDS.toNanos(firings.heartbeat());
        if (!failing) {
          failing = true;
          report(e);
        }
      }
    }
  }

  private synchronized List<Run> all() {
    var runs = new ArrayList<>(ready);
    runs.addAll(running.values());
    runs.addAll(ended);
    return runs;
  }

  private synchronized boolean isClosed() {
    return closed;
  }

  private void report(Throwable cause) {
    try {
      signaler.notifySchedulerListenersError(
          name + " cannot fire or record its runs, and keeps trying.",
          cause instanceof JobPersistenceException known ? known : new JobPersistenceException(cause.toString(), cause));
    } catch (RuntimeException | OutOfMemoryError e) {
      // The heap may still be full, and there is nobody else to tell.
    }
  }

  private void release() {
    try {
      database.close();
    } catch (SQLException e) {
      LOG.warn("the data source of {} did not close", name, e);
    } finally {
      finished.countDown();
    }
  }

  private void spawn(String purpose, Runnable task) {
    var thread = new Thread(task, name + "_sluice-" + purpose);
    thread.setDaemon(true);
    thread.start();
  }
}
