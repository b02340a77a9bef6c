package sluice.quartz;

import java.util.Date;
import org.quartz.Calendar;
import org.quartz.DisallowConcurrentExecution;
import org.quartz.JobDetail;
import org.quartz.JobPersistenceException;
import org.quartz.Scheduler;
import org.quartz.SimpleTrigger;
import org.quartz.Trigger.CompletedExecutionInstruction;
import org.quartz.TriggerKey;
import org.quartz.impl.triggers.SimpleTriggerImpl;
import org.quartz.spi.OperableTrigger;
import org.quartz.spi.TriggerFiredBundle;
import org.quartz.utils.ClassUtils;
import sluice.JobLog;

/** An attempt that this JVM has, from its firing until its end is recorded. One thread at a time works on it. */
final class Run {
  final JobDetail job;
  final Calendar calendar;
  /** The trigger as it was when it was due, which is how Quartz's thread expects to acquire it. */
  final OperableTrigger due;
  /** The trigger as it has moved on, which is how its job sees it. */
  final OperableTrigger fired;
  final JobLog log = new JobLog(() -> {});
  /** It is a recovery or a replay, so its trigger's last time is long past. */
  private final boolean again;

  long jobId;
  int attempt;

  volatile String error;
  volatile boolean vetoed;
  /** As sluice.end_firings takes them. */
  String instruction;
  byte[] data;

  Run(JobDetail job, OperableTrigger due, Calendar calendar, boolean again) {
    this.job = job;
    this.due = due;
    this.calendar = calendar;
    this.again = again;
    fired = (OperableTrigger) due.clone();
    fired.triggered(calendar);
  }

  /** Makes the trigger that Quartz gives a job whose run was cut off. */
  static OperableTrigger recovering(OperableTrigger original, long jobId, long firedAt) {
    var trigger = new SimpleTriggerImpl();
    trigger.setKey(new TriggerKey("recover_" + jobId, Scheduler.DEFAULT_RECOVERY_GROUP));
    trigger.setJobKey(original.getJobKey());
    trigger.setPriority(original.getPriority());
    trigger.setMisfireInstruction(SimpleTrigger.MISFIRE_INSTRUCTION_IGNORE_MISFIRE_POLICY);
    trigger.setStartTime(original.getNextFireTime());
    trigger.setNextFireTime(original.getNextFireTime());
    var data = original.getJobDataMap();
    data.put(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_NAME, original.getKey().getName());
    data.put(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_GROUP, original.getKey().getGroup());
    data.putAsString(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_FIRETIME_IN_MILLISECONDS, firedAt);
    data.putAsString(Scheduler.FAILED_JOB_ORIGINAL_TRIGGER_SCHEDULED_FIRETIME_IN_MILLISECONDS, original.getNextFireTime().getTime());
    trigger.setJobDataMap(data);
    return trigger;
  }

  Run startedAs(long jobId, int attempt) {
    this.jobId = jobId;
    this.attempt = attempt;
    due.setFireInstanceId(jobId + "-" + attempt);
    fired.setFireInstanceId(id());
    return this;
  }

  String id() {
    return due.getFireInstanceId();
  }

  /** Asks the class, since JobDetail's method for this has another name in Quartz 2.3. */
  boolean isExclusive() {
    return ClassUtils.isAnnotationPresent(job.getJobClass(), DisallowConcurrentExecution.class);
  }

  TriggerFiredBundle bundle() {
    return new TriggerFiredBundle(
        job, fired, calendar, isRecovering(), new Date(), fired.getPreviousFireTime(), due.getPreviousFireTime(), fired.getNextFireTime());
  }

  /** Works out what its end changes in the store. */
  void conclude(CompletedExecutionInstruction given) {
    var ifSpent = fired.getNextFireTime() == null ? "delete_if_spent" : null;
    instruction =
        switch (given) {
          // The job may have rescheduled its trigger, which then stays.
          case DELETE_TRIGGER -> again || ifSpent != null ? "delete_if_spent" : "delete";
          case SET_TRIGGER_COMPLETE -> isRecovering() ? ifSpent : "complete";
          case SET_TRIGGER_ERROR -> "error";
          case SET_ALL_JOB_TRIGGERS_COMPLETE -> "all_complete";
          case SET_ALL_JOB_TRIGGERS_ERROR -> "all_error";
          case NOOP, RE_EXECUTE_JOB -> ifSpent;
        };
    if (job.isPersistJobDataAfterExecution() && job.getJobDataMap().isDirty()) {
      try {
        var bytes = JobData.write(job.getJobDataMap(), job.getKey());
        data = bytes == null ? new byte[0] : bytes;
      } catch (JobPersistenceException e) {
        error = error != null ? error : "the job ran, but " + Shown.reason(e);
      }
    }
  }

  private boolean isRecovering() {
    return due.getKey().getGroup().equals(Scheduler.DEFAULT_RECOVERY_GROUP);
  }
}
