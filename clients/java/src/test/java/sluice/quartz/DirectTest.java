package sluice.quartz;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.quartz.JobBuilder.newJob;
import static org.quartz.TriggerBuilder.newTrigger;
import static sluice.Cluster.eventually;

import java.lang.reflect.Proxy;
import java.util.Date;
import java.util.List;
import java.util.UUID;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.quartz.Job;
import org.quartz.JobExecutionContext;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.Trigger.TriggerState;
import org.quartz.TriggerKey;
import org.quartz.simpl.SimpleClassLoadHelper;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;
import org.quartz.spi.TriggerFiredBundle;
import sluice.Cluster;

/** Drives a store that has no Scheduler. Its triggers a, b and c are a minute apart, and an hour ahead. */
class DirectTest {
  @RegisterExtension static final Cluster CLUSTER = new Cluster();
  private static final long MINUTE = 60_000;

  private final String name = UUID.randomUUID().toString();
  private final long first = System.currentTimeMillis() + 60 * MINUTE;
  private final SluiceJobStore store =
      new SluiceJobStore() {
        @Override
        protected Connections connections() {
          return CLUSTER::connect;
        }
      };

  public static class Nothing implements Job {
    @Override
    public void execute(JobExecutionContext context) {}
  }

  @BeforeEach
  void fill() throws Exception {
    var deaf = Proxy.newProxyInstance(getClass().getClassLoader(), new Class<?>[] {SchedulerSignaler.class}, (proxy, method, arguments) -> null);
    store.setInstanceName(name);
    store.initialize(new SimpleClassLoadHelper(), (SchedulerSignaler) deaf);
    store.schedulerStarted();
    long at = first;
    for (var each : List.of("a", "b", "c")) {
      var trigger = (OperableTrigger) newTrigger().withIdentity(each).forJob(each).startAt(new Date(at)).build();
      trigger.computeFirstFireTime(null);
      store.storeJobAndTrigger(newJob(Nothing.class).withIdentity(each).build(), trigger);
      at += MINUTE;
    }
  }

  @AfterEach
  void shutDown() {
    store.shutdown();
  }

  @Test
  void triggersAreAcquiredInOrderAndInTheirWindowUntilTheyAreReleased() throws Exception {
    assertEquals(List.of(), store.acquireNextTriggers(first - 1, 3, 0));
    var batch = store.acquireNextTriggers(Long.MAX_VALUE, 3, MINUTE);
    assertEquals(List.of("a", "b"), names(batch));
    assertEquals(List.of("c"), names(store.acquireNextTriggers(Long.MAX_VALUE, 3, 0)));
    assertEquals(List.of(), store.acquireNextTriggers(Long.MAX_VALUE, 3, 0));
    store.releaseAcquiredTrigger(batch.get(1));
    assertEquals(List.of("b"), names(store.acquireNextTriggers(Long.MAX_VALUE, 3, 0)));
    assertEquals(List.of(), states());
  }

  @Test
  void aTriggerFiresOnceAndOnlyAsItWasAcquiredAndItsEndShowsAtOnce() throws Exception {
    var batch = store.acquireNextTriggers(first, 3, 2 * MINUTE);
    var twin = store.retrieveTrigger(batch.get(0).getKey());
    store.pauseTrigger(batch.get(2).getKey());
    var fired = store.triggersFired(batch);
    assertNull(fired.get(2).getTriggerFiredBundle());
    assertNull(store.triggersFired(List.of(twin)).get(0).getTriggerFiredBundle());
    assertEquals(List.of("running", "running"), states());

    end(fired.get(0).getTriggerFiredBundle(), CompletedExecutionInstruction.DELETE_TRIGGER);
    end(fired.get(1).getTriggerFiredBundle(), CompletedExecutionInstruction.SET_TRIGGER_ERROR);
    assertEquals(TriggerState.NONE, store.getTriggerState(new TriggerKey("a")));
    assertEquals(TriggerState.ERROR, store.getTriggerState(new TriggerKey("b")));
    assertEquals(List.of("succeeded", "succeeded"), states());
  }

  @Test
  void aReplayIsHandedOut() throws Exception {
    var bundle = store.triggersFired(store.acquireNextTriggers(first, 1, 0)).get(0).getTriggerFiredBundle();
    CLUSTER.column("select sluice.cancel(id) from sluice.jobs where capability = ?", "quartz:" + name);
    end(bundle, CompletedExecutionInstruction.DELETE_TRIGGER);
    CLUSTER.column("select sluice.replay(id) from sluice.jobs where capability = ?", "quartz:" + name);
    eventually(() -> !store.acquireNextTriggers(first, 1, 0).isEmpty());
    end(store.triggersFired(store.acquireNextTriggers(first, 1, 0)).get(0).getTriggerFiredBundle(), CompletedExecutionInstruction.NOOP);
    assertEquals(List.of("succeeded"), states());
  }

  private void end(TriggerFiredBundle bundle, CompletedExecutionInstruction instruction) {
    store.triggeredJobComplete(bundle.getTrigger(), bundle.getJobDetail(), instruction);
  }

  private List<String> states() throws Exception {
    return CLUSTER.column("select state from sluice.jobs where capability = ?", "quartz:" + name);
  }

  private static List<String> names(List<OperableTrigger> triggers) {
    return triggers.stream().map(trigger -> trigger.getKey().getName()).toList();
  }
}
