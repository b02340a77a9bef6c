package sluice.quartz;

import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import org.quartz.Calendar;
import org.quartz.JobPersistenceException;
import org.quartz.Trigger;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.SchedulerSignaler;

/** The misfires of one transaction. Listeners hear of them afterwards, since one may call the scheduler about the same trigger. */
final class Misfires {
  private record Misfire(Trigger before, Trigger after) {}

  private final long missedBefore;
  private final List<Misfire> applied = new ArrayList<>();

  Misfires(long threshold) {
    missedBefore = System.currentTimeMillis() - threshold;
  }

  long missedBefore() {
    return missedBefore;
  }

  /** Applies a locked trigger's misfire instruction if it is late enough, and says whether it did. */
  boolean apply(Session session, OperableTrigger trigger, Calendar calendar) throws SQLException, JobPersistenceException {
    if (trigger.getMisfireInstruction() == Trigger.MISFIRE_INSTRUCTION_IGNORE_MISFIRE_POLICY
        || trigger.getNextFireTime().getTime() >= missedBefore) {
      return false;
    }
    var before = (Trigger) trigger.clone();
    trigger.updateAfterMisfire(calendar);
    Definitions.move(session, trigger);
    applied.add(new Misfire(before, trigger));
    return true;
  }

  boolean isEmpty() {
    return applied.isEmpty();
  }

  void announce(SchedulerSignaler signaler) {
    for (var misfire : applied) {
      signaler.notifyTriggerListenersMisfired(misfire.before());
      if (misfire.after().getNextFireTime() == null) {
        signaler.notifySchedulerListenersFinalized(misfire.after());
      }
    }
  }
}
