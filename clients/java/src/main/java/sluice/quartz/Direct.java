package sluice.quartz;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.quartz.JobPersistenceException;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.TriggerKey;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;
import org.quartz.spi.TriggerFiredBundle;

/**
 * Serves a caller that drives the store itself, as Quartz's tests of a store do. It acquires triggers ahead of their time, and says
 * when they fire. Only this JVM knows what is acquired: of two that have one trigger, the second gets no run.
 */
final class Direct {
  private final Firings firings;
  private final Runner runner;
  private final SchedulerSignaler signaler;
  private final Set<TriggerKey> acquired = new HashSet<>();

  Direct(Firings firings, Runner runner, SchedulerSignaler signaler) {
    this.firings = firings;
    this.runner = runner;
    this.signaler = signaler;
  }

  /** Replays and recoveries come first. A batch ends a window's length after its first trigger. */
  synchronized List<OperableTrigger> acquire(long noLaterThan, int most, long window) throws JobPersistenceException {
    var again = runner.peek(most);
    if (!again.isEmpty()) {
      return again;
    }
    var next = new ArrayList<>(firings.foresee(sum(noLaterThan, window), most, acquired));
    next.sort(Comparator.comparing(OperableTrigger::getNextFireTime)); // A misfire may have moved one.
    if (!next.isEmpty()) {
      long end = sum(Math.max(next.get(0).getNextFireTime().getTime(), System.currentTimeMillis()), window);
      next.removeIf(trigger -> trigger.getNextFireTime().getTime() > end);
    }
    next.forEach(trigger -> acquired.add(trigger.getKey()));
    return next;
  }

  synchronized void release(OperableTrigger trigger) {
    acquired.remove(trigger.getKey());
  }

  /** Returns null if the trigger has changed since it was acquired, or may not fire. */
  TriggerFiredBundle fire(OperableTrigger trigger) throws JobPersistenceException {
    try {
      return trigger.getFireInstanceId() == null ? runner.fire(trigger) : runner.begin(trigger.getFireInstanceId());
    } finally {
      release(trigger);
    }
  }

  /** Returns once the caller can see what the end has changed. */
  void end(String id, CompletedExecutionInstruction instruction) {
    runner.end(id, instruction);
    try {
      runner.awaitRecord(id);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    signaler.signalSchedulingChange(0);
  }

  private static long sum(long time, long window) {
    return Math.min(time, Long.MAX_VALUE - window) + window;
  }
}
