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
 * This JVM's runs. One thread records those that have ended and then fires more, and another checks in for them all.
 * Quartz's own threads only take from a queue and add to one, and never wait for the database.
 */
final class Runner {
  private static final Logger LOG = LoggerFactory.getLogger(Runner.class);
  private static final long POLL_MILLIS = 200;
  private static final long CHECK_IN_MILLIS = 1000;
  private static final long RETRY_MILLIS = 20;
  private static final long SHUTDOWN_MILLIS = 10_000;
  /** It fires ahead by as much work as its threads do in this time. */
  private static final long AHEAD_NANOS = MILLISECONDS.toNanos(10);
  private static final int MOST_AHEAD = 100;
  private static final int MOST_IN_A_BATCH = 250;
  /** Quartz hands everything that is due to a pool of unknown size. This is the most that one has at a time. */
  private static final int UNSIZED_POOL = 1000;
  private static final long HAND_BACK_NANOS = MILLISECONDS.toNanos(250);

  private final Database database;
  private final Firings firings;
  private final SchedulerSignaler signaler;
  private final String name;
  private final int threads;
  private final CountDownLatch finished = new CountDownLatch(1);

  // A run is in one of these three.
  private final Deque<Run> ready = new ArrayDeque<>();
  private final Map<String, Run> running = new HashMap<>();
  private final List<Run> ended = new ArrayList<>();

  private boolean started;
  private boolean active;
  private boolean closed;
  private boolean woken;
  /** A transaction that may fire is under way. */
  private boolean firing;
  /** How long runs have taken of late. */
  private long usualNanos = AHEAD_NANOS;
  private long resumeAt = System.nanoTime();
  private volatile int process;

  Runner(Database database, Firings firings, SchedulerSignaler signaler, String name, int poolSize) {
    this.database = database;
    this.firings = firings;
    this.signaler = signaler;
    this.name = name;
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
        while ((firing || !ready.isEmpty() || !ended.isEmpty()) && end - System.nanoTime() > 0) {
          wait(RETRY_MILLIS);
        }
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
        run.since = System.nanoTime();
        running.put(id, run);
        return run.bundle();
      }
    }
    return null;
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
        long took = System.nanoTime() - run.since;
        usualNanos = Math.min(2 * AHEAD_NANOS, usualNanos + (took - usualNanos) / 8);
        running.remove(id);
        ended.add(run);
        wake();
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
        boolean recorded = record();
        nextAt = Math.min(fire(), System.currentTimeMillis() + (recorded ? POLL_MILLIS : RETRY_MILLIS));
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
    long end = System.nanoTime() + MILLISECONDS.toNanos(Math.min(POLL_MILLIS, until - System.currentTimeMillis()));
    while (!woken && end - System.nanoTime() > 0) {
      NANOSECONDS.timedWait(this, end - System.nanoTime());
    }
    woken = false;
    while (!ready.isEmpty() && (!active || (running.size() >= threads && System.nanoTime() - ready.peekFirst().since > HAND_BACK_NANOS))) {
      handBack(ready.removeFirst());
      usualNanos = 2 * AHEAD_NANOS;
    }
    return !closed || !running.isEmpty() || !ended.isEmpty();
  }

  private synchronized void handBack(Run run) {
    run.instruction = "hand_back";
    ended.add(run);
  }

  /** Says whether all that had ended is recorded. */
  private boolean record() throws JobPersistenceException {
    List<Run> runs;
    synchronized (this) {
      runs = List.copyOf(ended);
    }
    if (runs.isEmpty()) {
      return true;
    }
    var busy = firings.end(runs);
    var done = new HashSet<>(runs);
    done.removeIf(run -> busy.contains(run.jobId));
    synchronized (this) {
      ended.removeAll(done);
      notifyAll();
    }
    return busy.isEmpty();
  }

  /** Fills the free threads, and returns when to look again. */
  private long fire() throws JobPersistenceException {
    int free;
    int room;
    synchronized (this) {
      free = threads - running.size() - ready.size();
      room = free + (int) Math.min(MOST_AHEAD, usualNanos < AHEAD_NANOS ? threads * AHEAD_NANOS / Math.max(1, usualNanos) - threads : 0);
      if (!active || room <= 0) {
        return Long.MAX_VALUE;
      }
      // A run that has just ended may have left data for the next, and is recorded first.
      free -= (int) ended.stream().filter(run -> run.data != null).count();
      firing = true;
    }
    try {
      if (free > 0 && System.nanoTime() - resumeAt >= 0) {
        var resumed = firings.resume(process, Math.min(free, MOST_IN_A_BATCH));
        if (!resumed.isEmpty()) {
          offer(resumed);
          return 0;
        }
        resumeAt = System.nanoTime() + MILLISECONDS.toNanos(2 * POLL_MILLIS);
      }
      var batch = firings.fire(process, free, Math.min(room, MOST_IN_A_BATCH), this::handBack);
      offer(batch.runs());
      return batch.nextAt();
    } finally {
      synchronized (this) {
        firing = false;
      }
    }
  }

  private void offer(List<Run> runs) {
    if (!runs.isEmpty()) {
      synchronized (this) {
        ready.addAll(runs);
      }
      signaler.signalSchedulingChange(0);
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
